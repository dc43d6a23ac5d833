package daemon

import (
	"os"
	"runtime"
)

// leastThreads is how many goroutines a server lets the kernel choose between.
const leastThreads = 8

// spreadOverThreads keeps a busy server on few cores quick to answer. While all of Go's threads have
// work it seldom looks at the network, whereas the kernel runs a thread at once when its socket wakes.
// A user's own GOMAXPROCS stands, and so does the one that Go takes from a CPU limit.
func spreadOverThreads() {
	if threads := runtime.GOMAXPROCS(0); os.Getenv("GOMAXPROCS") == "" && threads == runtime.NumCPU() && threads < leastThreads {
		runtime.GOMAXPROCS(leastThreads)
	}
}
