package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// ErrBusy is the refusal to work on a run that another plateau is working on.
var ErrBusy = errors.New("is in use by another plateau")

func (r *Run) lockPath() string { return filepath.Join(r.Dir, "lock") }

// Lock is held by whoever starts attempts. The kernel releases it when its holder dies.
func (r *Run) Lock(ctx context.Context) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second) // Busy holds it for a moment
	defer cancel()
	lock := flock.New(r.lockPath(), flock.SetPermissions(0o666))
	_, err = lock.TryLockContext(ctx, 20*time.Millisecond)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%s %w", r.Dir, ErrBusy)
	case errors.Is(err, errors.ErrUnsupported): // Lustre without its flock option
		err = nil
	}
	return func() { _ = lock.Close() }, err
}

// Busy reports whether the lock is held.
func (r *Run) Busy() bool {
	lock := flock.New(r.lockPath(), flock.SetFlag(0))
	defer lock.Close()
	free, err := lock.TryRLock()
	return !free && err == nil
}
