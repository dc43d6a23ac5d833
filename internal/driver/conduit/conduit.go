// Package conduit carries the streams of a command that runs inside a task.
package conduit

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/berth-project/berth/internal/driver"
	"github.com/berth-project/berth/internal/model"
)

const (
	// sizePatience is how long a command waits for the size that a client sends first of all.
	sizePatience = 250 * time.Millisecond
	// What a command has left running may hold its output open. That is waited for in
	// short steps, so that a stall of the agent itself counts as one step at most.
	lingerStep = 100 * time.Millisecond
	linger     = 20 * lingerStep
	// endOfInput is Ctrl-D.
	endOfInput = "\x04"
)

// TerminalType is the variable that a command with a terminal gets, unless the task has its own.
const TerminalType = "TERM=xterm"

// ErrNoProgram is for a command without arguments.
var ErrNoProgram = errors.New("the command is empty")

// Feed copies the command's input to w in a goroutine, which ends with the input or with
// w. It then calls end or, since a terminal has no end, types Ctrl-D.
func Feed(command driver.Command, w io.Writer, end func()) {
	go func() {
		if command.Stdin != nil {
			_, _ = io.Copy(w, command.Stdin) // A command need not read its input.
		}
		if command.Terminal {
			_, _ = io.WriteString(w, endOfInput)
		} else {
			end()
		}
	}()
}

// FirstSize is the size with which the command's terminal starts. It is zero without one.
func FirstSize(ctx context.Context, command driver.Command) model.TerminalSize {
	if !command.Terminal {
		return model.TerminalSize{}
	}
	if command.Resize != nil {
		select {
		case size := <-command.Resize:
			if size.Rows > 0 && size.Columns > 0 {
				return size
			}
		case <-time.After(sizePatience):
		case <-ctx.Done():
		}
	}
	return model.TerminalSize{Rows: 24, Columns: 80}
}

// FollowSizes passes on the terminal's sizes in a goroutine, which ends with ctx.
func FollowSizes(ctx context.Context, command driver.Command, resize func(model.TerminalSize)) {
	go func() {
		for command.Terminal {
			select {
			case size, more := <-command.Resize:
				if !more {
					return
				}
				resize(size)
			case <-ctx.Done():
				return
			}
		}
	}()
}

// Tolerant returns a writer that never fails, so that a command is not held up by a
// reader that has gone. It discards for a nil w.
func Tolerant(w io.Writer) io.Writer { return tolerant{w} }

type tolerant struct{ w io.Writer }

func (t tolerant) Write(data []byte) (int, error) {
	if t.w != nil {
		_, _ = t.w.Write(data)
	}
	return len(data), nil
}

// Output copies what a command writes. The zero value is ready.
type Output struct {
	files   []*os.File
	pumps   sync.WaitGroup
	writing sync.Mutex
	ended   chan struct{}
}

// Copy takes over a pipe or a terminal that is not in blocking mode.
func (o *Output) Copy(to io.Writer, from *os.File) {
	if o.ended == nil {
		o.ended = make(chan struct{})
	}
	o.files = append(o.files, from)
	o.pumps.Go(func() { o.pump(Tolerant(to), from) })
}

func (o *Output) pump(to io.Writer, from *os.File) {
	buffer := make([]byte, 32<<10)
	for left := linger; left > 0; {
		began, lingering := time.Now(), false
		select {
		case <-o.ended:
			lingering = true
			_ = from.SetReadDeadline(began.Add(lingerStep))
		default:
		}
		n, err := from.Read(buffer)
		if lingering {
			left -= min(time.Since(began), lingerStep)
		}
		if n > 0 {
			o.writing.Lock()
			_, _ = to.Write(buffer[:n])
			o.writing.Unlock()
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

// Finish delivers the rest of an ended command's output, unless ctx ends, and closes the files.
func (o *Output) Finish(ctx context.Context) {
	if o.ended == nil {
		return
	}
	close(o.ended)
	closeAll := func() {
		for _, file := range o.files {
			_ = file.Close()
		}
	}
	for _, file := range o.files {
		_ = file.SetReadDeadline(time.Now()) // This wakes a read that began earlier.
	}
	defer context.AfterFunc(ctx, closeAll)()
	o.pumps.Wait()
	closeAll()
}
