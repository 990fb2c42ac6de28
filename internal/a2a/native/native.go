// Package native loads C libraries without cgo. Importing it makes a program dynamic, so only plateau-rank
// and the generator of the PTX do.
package native

import (
	"fmt"
	"runtime"

	"github.com/ebitengine/purego"
)

// Library is a loaded one.
type Library struct {
	handle uintptr
	name   string
}

// Load opens the first of the files that the system's loader finds.
func Load(what string, files ...string) (*Library, error) {
	runtime.LockOSThread() // the loader keeps its error by thread
	defer runtime.UnlockOSThread()
	var first error
	for _, file := range files {
		handle, err := purego.Dlopen(file, purego.RTLD_NOW|purego.RTLD_GLOBAL)
		if err == nil {
			return &Library{handle, file}, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, fmt.Errorf("%s is missing (%w): install it, or add its folder to LD_LIBRARY_PATH", what, first)
}

// Address finds the first of the symbols that the library has.
func (l *Library) Address(symbols ...string) (uintptr, error) {
	for _, symbol := range symbols {
		if address, err := purego.Dlsym(l.handle, symbol); err == nil {
			return address, nil
		}
	}
	return 0, fmt.Errorf("%s has no %s: it is too old, or another library", l.name, symbols[0])
}
