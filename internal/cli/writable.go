package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// checkWritablePath finds out before a measurement, not after, that its result has nowhere to go.
func checkWritablePath(path string) error {
	for existing := path; path != ""; existing = filepath.Dir(existing) {
		info, err := os.Stat(existing)
		switch {
		case errors.Is(err, os.ErrNotExist):
			continue
		case err == nil && existing == path && info.IsDir():
			err = unix.EISDIR
		case err == nil:
			err = unix.Access(existing, unix.W_OK)
		}
		if err != nil {
			return fmt.Errorf("the result cannot be written to %s: %w", path, err)
		}
		break
	}
	return nil
}
