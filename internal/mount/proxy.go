package mount

import (
	"errors"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/berth-project/berth/internal/model"
)

// A thread that waits for a request which a FUSE daemon has read cannot be killed, and keeps
// its whole process from ending. So FUSE mounts are probed by a proxy: a child that starts when
// first needed, holds nothing of the agent's, and ends with its input.

// proxyName is the proxy's argv[0].
const proxyName = "berth-probe"

func init() {
	if len(os.Args) != 1 || os.Args[0] != proxyName {
		return
	}
	if rpc.RegisterName("Proxy", proxyService{}) == nil {
		rpc.ServeConn(pipes{lifeline{}, os.Stdout})
	}
	os.Exit(1)
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// lifeline is the proxy's input. Its end does not wait for the looks that hang.
type lifeline struct{}

func (lifeline) Read(p []byte) (int, error) {
	n, err := os.Stdin.Read(p)
	if err != nil {
		os.Exit(0)
	}
	return n, nil
}

type proxyService struct{}

// Survey is what the proxy serves.
func (proxyService) Survey(q Question, a *Answer) error {
	*a = q.survey()
	return nil
}

var proxy struct {
	sync.Mutex
	client *rpc.Client
}

func proxyClient() (*rpc.Client, error) {
	proxy.Lock()
	defer proxy.Unlock()
	if proxy.client != nil {
		return proxy.client, nil
	}
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{proxyName}, Dir: "/", Env: []string{"GOMAXPROCS=1"}}
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	proxy.client = rpc.NewClient(pipes{out, in})
	go func() {
		_ = cmd.Wait() // However it ended, the next look starts another.
		proxy.Lock()
		defer proxy.Unlock()
		proxy.client = nil
	}()
	return proxy.client, nil
}

// surveyByProxy has seen nothing if the proxy fails.
func (q Question) surveyByProxy() Answer {
	var a Answer
	if client, err := proxyClient(); err != nil || client.Call("Proxy.Survey", q, &a) != nil {
		return Answer{}
	}
	return a
}

// mayBeFUSE goes by the host's mount. Without one, nothing is known of a task's.
func mayBeFUSE(target model.HostPath, view View) bool {
	mounts, _ := recent() // Without the table there is no mount to go by.
	if m := mounts.at(string(target)); m != nil {
		return strings.HasPrefix(m.FSType, "fuse")
	}
	return len(view.Paths) > 0
}
