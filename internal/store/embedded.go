package store

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// OpenEmbedded runs a single etcd member in this process, with its data in dir. The
// member listens on no socket.
func OpenEmbedded(ctx context.Context, dir string, log *slog.Logger) (*Store, error) {
	config := embed.NewConfig()
	config.Dir = dir
	config.ListenPeerUrls, config.ListenClientUrls = nil, nil
	// A lone member elects itself, so there is nobody to wait for.
	config.TickMs, config.ElectionMs = 10, 50
	config.AutoCompactionMode, config.AutoCompactionRetention = embed.CompactorModeRevision, "1000"
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(etcdLogger(log))

	member, err := embed.StartEtcd(config)
	if err != nil {
		return nil, fmt.Errorf("start etcd in %s: %w", dir, err)
	}
	select {
	case <-member.Server.ReadyNotify():
	case <-member.Server.StopNotify():
		member.Close()
		return nil, fmt.Errorf("etcd in %s stopped while starting", dir)
	case <-ctx.Done():
		member.Close()
		return nil, ctx.Err()
	}
	client := v3client.New(member.Server)
	stop := func() {
		_ = client.Close() // It reports only its own cancellation.
		member.Close()
	}
	s, err := Open(ctx, client, log)
	if err != nil {
		stop()
		return nil, err
	}
	s.stopEtcd = stop
	return s, nil
}

// etcdLogger passes etcd's errors on. Its warnings quote requests, which hold secrets.
func etcdLogger(log *slog.Logger) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(errorLines{log}), zapcore.ErrorLevel))
}

type errorLines struct{ log *slog.Logger }

func (w errorLines) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), slog.LevelError
	// A new member tries this before its first write, and succeeds a moment later.
	if strings.HasPrefix(text, "failed to update storage version") {
		level = slog.LevelDebug
	}
	w.log.Log(context.Background(), level, "etcd: "+text)
	return len(line), nil
}
