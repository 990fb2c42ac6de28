package hub

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

const (
	// Caches are often shared by a team, so the umask alone limits access.
	folderMode = 0o777
	fileMode   = 0o666

	lockRetry = 50 * time.Millisecond
)

// isPathSafe reports whether a commit hash or etag can serve as one file name.
var isPathSafe = regexp.MustCompile(`^\w[\w.-]{0,199}$`).MatchString

// repoCache is one repository's part of the cache. Contents are in blobs/ETAG, snapshots/COMMIT/FILE
// links to them, refs/main names a commit, and .no_exist/COMMIT/FILE records an absent file.
type repoCache struct{ root, folder string }

func openCache(kind, repo string) (repoCache, error) {
	root, err := cacheRoot()
	return repoCache{root, kind + "--" + strings.ReplaceAll(repo, "/", "--")}, err
}

func (c repoCache) path(parts ...string) string {
	return filepath.Join(c.root, c.folder, filepath.Join(parts...))
}

func (c repoCache) snapshotPath(commit, file string) string { return c.path("snapshots", commit, file) }

func (c repoCache) absentPath(commit, file string) string { return c.path(".no_exist", commit, file) }

// commit returns the cached commit of the main branch, or "".
func (c repoCache) commit() string {
	content, _ := os.ReadFile(c.path("refs", mainBranch))
	if commit := strings.TrimSpace(string(content)); isPathSafe(commit) {
		return commit
	}
	return ""
}

func (c repoCache) setCommit(commit string) error {
	if c.commit() == commit {
		return nil
	}
	return writeText(c.path("refs", mainBranch), commit)
}

func (c repoCache) markAbsent(commit, file string) error {
	if err := writeText(c.absentPath(commit, file), ""); err != nil {
		return err
	}
	return c.setCommit(commit)
}

// storeBlob keeps what download writes, unless the blob is there or another process brings it.
func (c repoCache) storeBlob(ctx context.Context, etag string, download func(io.Writer) error) error {
	lockPath := filepath.Join(c.root, ".locks", c.folder, etag+".lock")
	if err := makeParent(lockPath); err != nil {
		return err
	}
	lock := flock.New(lockPath, flock.SetPermissions(fileMode))
	defer lock.Close()
	// The lock only saves a second download, so a file system without locks is no obstacle.
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil && ctx.Err() != nil {
		return err
	}
	if isFile(c.path("blobs", etag)) {
		return nil
	}
	return writeAtomically(c.path("blobs", etag), download)
}

// link enters a blob in a snapshot and returns its path there.
func (c repoCache) link(commit, file, etag string) (string, error) {
	path := c.snapshotPath(commit, file)
	if err := makeParent(path); err != nil {
		return "", err
	}
	target := strings.Repeat("../", 2+strings.Count(file, "/")) + "blobs/" + etag
	if err := renameio.Symlink(target, path); err != nil {
		return "", err
	}
	return path, c.setCommit(commit)
}

func writeText(path, text string) error {
	return writeAtomically(path, func(file io.Writer) error {
		_, err := io.WriteString(file, text)
		return err
	})
}

func writeAtomically(path string, write func(io.Writer) error) error {
	if err := makeParent(path); err != nil {
		return err
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(fileMode))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if err := write(pending); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}

func makeParent(path string) error { return os.MkdirAll(filepath.Dir(path), folderMode) }

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
