// Plateau benchmarks LLM inference.
package main

import (
	"os"

	"plateau/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr)) }
