package lead

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/gofrs/flock"
)

const (
	rankProgram = "plateau-rank"
	// RankVariable names plateau-rank where it is not found otherwise.
	RankVariable = "PLATEAU_RANK"
	// RankCommand is the hidden command under which plateau itself is a rank.
	RankCommand = "a2a-rank"
)

// findRankProgram looks where the user says, beside plateau and on the PATH. After `go run`, or a build of
// plateau alone, it is in none of these, and is built from the source that plateau was built from.
func (b *Benchmark) findRankProgram(ctx context.Context, self string) (string, error) {
	if named := os.Getenv(RankVariable); named != "" {
		path, err := exec.LookPath(named)
		if err != nil {
			return "", fmt.Errorf("$%s: %w", RankVariable, err)
		}
		return filepath.Abs(path)
	}
	for _, place := range []string{filepath.Join(filepath.Dir(self), rankProgram), rankProgram} {
		if path, err := exec.LookPath(place); err == nil {
			return path, nil
		}
	}
	defer b.Display.Wait("building " + rankProgram)()
	path, err := buildRankProgram(ctx)
	if err != nil {
		return "", fmt.Errorf("it needs %s, which is not beside plateau or on the PATH, and could not be built (%w). "+
			"In plateau's source, run `go build -o %s/ ./cmd/%[1]s`, or set %[4]s to its path", rankProgram, err, filepath.Dir(self), RankVariable)
	}
	return path, nil
}

func buildRankProgram(ctx context.Context) (string, error) {
	_, thisFile, _, _ := runtime.Caller(0)
	source := filepath.Join(thisFile, "../../../..")
	// On another machine, anyone may have made a folder of that name.
	if !filepath.IsAbs(source) || !ownFile(source) {
		return "", errors.New("its source is not here")
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "plateau", runtime.GOARCH, source, rankProgram)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock") // all tasks of a launch come here at once
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	build := exec.CommandContext(ctx, "go", "build", "-C", source, "-buildvcs=false", "-o", path, "./cmd/"+rankProgram)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w%.500s", err, output)
	}
	return path, nil
}

func ownFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
