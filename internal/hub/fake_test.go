package hub

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

const (
	repo   = "owner/name"
	secret = "hf_secret"
)

var firstCommit, secondCommit = strings.Repeat("1", 40), strings.Repeat("2", 40)

// serve starts a server as the Hub, with an empty cache and no other settings but a token.
func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "HF_") {
			t.Setenv(name, "")
			os.Unsetenv(name)
		}
	}
	t.Setenv("HUGGINGFACE_HUB_CACHE", "")
	t.Setenv("TRANSFORMERS_OFFLINE", "")
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_TOKEN", secret)
	return server
}

// fakeHub has every file whose name does not start with "absent". A file's content is its
// repository, commit and name.
type fakeHub struct {
	movedOn, squashed   atomic.Bool
	requests, downloads atomic.Int32
}

func newFakeHub(t *testing.T) *fakeHub {
	hub := &fakeHub{}
	serve(t, hub.ServeHTTP)
	return hub
}

func (h *fakeHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.requests.Add(1)
	name, rest, isFile := strings.Cut(r.URL.Path[1:], "/resolve/")
	commit, file, _ := strings.Cut(rest, "/")
	switch {
	case !isFile, commit == firstCommit && h.squashed.Load():
		refuse(w, http.StatusNotFound, "RevisionNotFound")
		return
	case commit == mainBranch && h.movedOn.Load():
		commit = secondCommit
	case commit == mainBranch:
		commit = firstCommit
	}
	w.Header().Set("X-Repo-Commit", commit)
	if strings.HasPrefix(file, "absent") {
		refuse(w, http.StatusNotFound, "EntryNotFound")
		return
	}
	if r.Method == http.MethodGet {
		h.downloads.Add(1)
	}
	content := contentOf(name, commit, file)
	w.Header().Set("Etag", fmt.Sprintf(`W/"%.20x"`, sha256.Sum256([]byte(content))))
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	_, _ = io.WriteString(w, content)
}

func contentOf(name, commit, file string) string { return name + " " + commit + " " + file }

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.Header().Set("X-Error-Message", "bad token "+secret)
	w.WriteHeader(status)
}

// describeAs sets the headers with which the Hub describes a large file.
func describeAs(w http.ResponseWriter, commit, etag string, size int) {
	w.Header().Set("X-Repo-Commit", commit)
	w.Header().Set("X-Linked-Etag", `"`+etag+`"`)
	w.Header().Set("X-Linked-Size", strconv.Itoa(size))
}

func wantFile(t *testing.T, get getter, file, want string) {
	t.Helper()
	path, err := get(t.Context(), repo, file)
	if err != nil {
		t.Errorf("getting %s: %v", file, err)
	} else if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func wantError(t *testing.T, name, file, want string) {
	t.Helper()
	_, err := ModelFile(t.Context(), name, file)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
		t.Errorf("getting %q of %q: %v, want an error with %q and without the token", file, name, err, want)
	}
}

type getter = func(ctx context.Context, repo, file string) (string, error)
