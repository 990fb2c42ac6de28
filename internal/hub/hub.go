// Package hub fetches single files from the Hugging Face Hub into the cache that Python's
// huggingface_hub uses. A cached file is returned without touching the network.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strings"
	"time"
)

var (
	// ErrNotFound means that the Hub has no such file or repository.
	ErrNotFound = errors.New("not found on the Hub")
	// ErrOffline means that the file is not cached and the Hub could not be asked.
	ErrOffline = errors.New("offline and not cached")

	errRevisionGone = errors.New("the repository has no such revision")
)

const (
	mainBranch             = "main"
	optionalConnectTimeout = 2 * time.Second
)

// ModelFile returns the local path of a file of a model, downloading it unless it is cached.
func ModelFile(ctx context.Context, repo, file string) (path string, err error) {
	return request{kind: "models", repo: repo, file: file}.get(ctx)
}

// OptionalModelFile is ModelFile for a file that the caller can do without. It gives up sooner
// with ErrOffline, since nodes without a network often drop connections rather than refuse them.
func OptionalModelFile(ctx context.Context, repo, file string) (path string, err error) {
	return request{kind: "models", repo: repo, file: file, optional: true}.get(ctx)
}

// DatasetFile returns the local path of a file of a data set, downloading it unless it is cached.
func DatasetFile(ctx context.Context, repo, file string) (path string, err error) {
	return request{kind: "datasets", repo: repo, file: file}.get(ctx)
}

var repoName = regexp.MustCompile(`^(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}$`)

// IsRepoName reports whether name has the form of a Hub repository's name.
func IsRepoName(name string) bool {
	return repoName.MatchString(name) && !strings.Contains(name, "--") && !strings.Contains(name, "..")
}

type request struct {
	kind, repo, file string
	optional         bool
}

func (r request) get(ctx context.Context) (string, error) {
	path, err := r.findOrCarry(ctx)
	if err != nil {
		return "", fmt.Errorf("%s of %s: %w", r.file, r.repo, err)
	}
	return path, nil
}

func (r request) find(ctx context.Context) (string, error) {
	if !IsRepoName(r.repo) {
		return "", errors.New("a repository's name has the form owner/name")
	}
	if !fs.ValidPath(r.file) || r.file == "." {
		return "", errors.New("a file's name must be a path inside the repository")
	}
	cache, err := openCache(r.kind, r.repo)
	if err != nil {
		return "", err
	}
	commit := cache.commit()
	if commit != "" {
		if path := cache.snapshotPath(commit, r.file); isFile(path) {
			return path, nil
		}
		if marker := cache.absentPath(commit, r.file); isFile(marker) {
			return "", fmt.Errorf("%w (as recorded in %s)", ErrNotFound, marker)
		}
	}
	if isOffline() {
		return "", fmt.Errorf("%w in %s: HF_HUB_OFFLINE is set", ErrOffline, cache.root)
	}
	// Staying at the cached commit keeps a model's files consistent, and the cached ones usable.
	path, err := r.fetch(ctx, cache, commit)
	if errors.Is(err, errRevisionGone) && commit != "" {
		return r.fetch(ctx, cache, "")
	}
	return path, err
}

// fetch caches the file as of a commit, or of the main branch if commit is empty.
func (r request) fetch(ctx context.Context, cache repoCache, commit string) (string, error) {
	info, err := r.describe(ctx, cmp.Or(commit, mainBranch))
	// A 404 without a commit may come from any server, so it is not worth remembering.
	if info.absent && isPathSafe(info.commit) {
		// The answer stands even if the cache is read-only.
		_ = cache.markAbsent(info.commit, r.file)
	}
	if err != nil {
		return "", err
	}
	err = cache.storeBlob(ctx, info.etag, func(blob io.Writer) error { return r.download(ctx, info, blob) })
	if err != nil {
		return "", err
	}
	return cache.link(info.commit, r.file, info.etag)
}
