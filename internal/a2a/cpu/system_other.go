//go:build !linux

package cpu

import (
	"os"
	"time"
)

func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "plateau-a2a")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

func preferLargePages([]byte)   {}
func mergePages([]byte)         {}
func sleepWhileSet(*uint32)     { time.Sleep(20 * time.Microsecond) }
func wake(*uint32)              {}
func machineID() string         { return "" }
func allowedCPUs() []int        { return anyCPUs() }
func timeQueued() time.Duration { return 0 }
func pin(int)                   {}
