// Command strict runs one process of the strict test plugin.
package main

import (
	"os"

	"github.com/berth-project/berth/test/strict"
)

func main() { os.Exit(strict.Main(os.Args[1:])) }
