package hub

import (
	"context"
	"path/filepath"
	"sync"
)

// Carried are the files that a job takes along to nodes that have no network, and perhaps not this cache.
type Carried struct {
	// Dir, if set, has the files under their names, and neither the cache nor the Hub is asked.
	Dir string

	mu    sync.Mutex
	paths map[string]string
}

type carriedKey struct{}

// Carrying returns a context whose requests are served from the carried files or, with no Dir, noted there.
func Carrying(ctx context.Context, c *Carried) context.Context {
	return context.WithValue(ctx, carriedKey{}, c)
}

// Paths has the local path of each file that was asked for, by its name.
func (c *Carried) Paths() map[string]string { return c.paths }

// CarriedDir is the folder that a context's requests are served from, if any.
func CarriedDir(ctx context.Context) string {
	if c, carrying := ctx.Value(carriedKey{}).(*Carried); carrying {
		return c.Dir
	}
	return ""
}

func (r request) findOrCarry(ctx context.Context) (string, error) {
	name := filepath.Join(r.kind, r.repo, r.file)
	if dir := CarriedDir(ctx); dir != "" {
		if path := filepath.Join(dir, name); filepath.IsLocal(name) && isFile(path) {
			return path, nil
		}
		return "", ErrNotFound
	}
	path, err := r.find(ctx)
	if c, carrying := ctx.Value(carriedKey{}).(*Carried); carrying && err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.paths == nil {
			c.paths = map[string]string{}
		}
		c.paths[name] = path
	}
	return path, err
}
