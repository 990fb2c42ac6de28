package hub

import (
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"plateau/internal/testenv"
)

func TestCachedAnswersNeedNoNetwork(t *testing.T) {
	hub := newFakeHub(t)
	askAll := func() {
		wantFile(t, ModelFile, "a.json", contentOf(repo, firstCommit, "a.json"))
		wantFile(t, DatasetFile, "deep/a b#?.json", contentOf("datasets/"+repo, firstCommit, "deep/a b#?.json"))
		if _, err := OptionalModelFile(t.Context(), repo, "absent"); !errors.Is(err, ErrNotFound) {
			t.Errorf("got %v, want ErrNotFound", err)
		}
	}
	askAll()
	hub.requests.Store(0)
	askAll()
	t.Setenv("HF_HUB_OFFLINE", "yes")
	askAll()
	if _, err := ModelFile(t.Context(), repo, "b.json"); !errors.Is(err, ErrOffline) {
		t.Errorf("got %v, want ErrOffline", err)
	}
	if n := hub.requests.Load(); n != 0 {
		t.Errorf("%d requests after everything was cached", n)
	}
}

func TestLaterFilesComeFromTheCachedCommit(t *testing.T) {
	hub := newFakeHub(t)
	wantFile(t, ModelFile, "a", contentOf(repo, firstCommit, "a"))
	hub.movedOn.Store(true)
	wantFile(t, ModelFile, "b", contentOf(repo, firstCommit, "b"))
	hub.squashed.Store(true)
	wantFile(t, ModelFile, "c", contentOf(repo, secondCommit, "c"))
}

func TestSimultaneousCallersShareOneDownload(t *testing.T) {
	hub := newFakeHub(t)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() { wantFile(t, ModelFile, "a", contentOf(repo, firstCommit, "a")) })
	}
	callers.Wait()
	if n := hub.downloads.Load(); n != 1 {
		t.Errorf("%d downloads, want 1", n)
	}
}

func TestCacheIsSharedWithPython(t *testing.T) {
	interpreter := testenv.Need(t, "PLATEAU_TEST_PYTHON") // tokenizers depends on huggingface_hub
	newFakeHub(t)
	python := func(want string, arguments ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), interpreter, append([]string{"testdata/download.py", repo}, arguments...)...)
		command.Stderr = t.Output()
		if got, err := command.Output(); strings.TrimSpace(string(got)) != want || err != nil {
			t.Errorf("Python gives %q (%v) for %v, want %q", got, err, arguments, want)
		}
	}
	ours, theirs := contentOf("datasets/"+repo, firstCommit, "in/go"), contentOf(repo, firstCommit, "in/python")
	wantFile(t, DatasetFile, "in/go", ours)
	if _, err := DatasetFile(t.Context(), repo, "absent"); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v, want ErrNotFound", err)
	}
	python(theirs+"\nknown to be absent", "model", "in/python", "absent")

	t.Setenv("HF_HUB_OFFLINE", "1")
	python(ours+"\nknown to be absent", "dataset", "in/go", "absent")
	wantFile(t, ModelFile, "in/python", theirs)
	wantError(t, repo, "absent", ErrNotFound.Error())
}

func TestCacheLocation(t *testing.T) {
	newFakeHub(t)
	home := t.TempDir()
	t.Setenv("HOME", home)
	for _, variable := range []string{"HF_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME"} {
		t.Setenv(variable, "")
	}
	// Each setting overrides those before it.
	for _, c := range []struct{ variable, value, root string }{
		{"HOME", home, ".cache/huggingface/hub"},
		{"XDG_CACHE_HOME", home + "/xdg", "xdg/huggingface/hub"},
		{"HF_HOME", "~/hf", "hf/hub"},
		{"HF_HUB_CACHE", "$HOME/own", "own"},
	} {
		t.Setenv(c.variable, c.value)
		got, err := ModelFile(t.Context(), repo, "a")
		if want := filepath.Join(home, c.root, "models--owner--name/snapshots", firstCommit, "a"); got != want {
			t.Errorf("with %s: got %s (%v), want %s", c.variable, got, err, want)
		}
	}
}

func TestNamesCannotLeaveTheCache(t *testing.T) {
	hub := newFakeHub(t)
	for _, name := range []string{"", "..", "../x", "a/..", "a/b/c", "/a", "a--b", "a/b?c", "a\n"} {
		wantError(t, name, "a", "owner/name")
	}
	for _, file := range []string{"", ".", "../a", "a/../../b", "/a"} {
		wantError(t, repo, file, "inside the repository")
	}
	if n := hub.requests.Load(); n != 0 {
		t.Errorf("%d requests for invalid names", n)
	}
}

func TestServerValuesCannotLeaveTheCache(t *testing.T) {
	for _, c := range [][2]string{{"../../x", "etag"}, {firstCommit, "../../x"}, {"..", "etag"}, {"", "etag"}, {firstCommit, ""}} {
		serve(t, func(w http.ResponseWriter, r *http.Request) {
			if describeAs(w, c[0], c[1], 0); strings.HasSuffix(r.URL.Path, "absent") {
				w.WriteHeader(http.StatusNotFound)
			}
		})
		wantError(t, repo, "a", "no usable commit hash and etag")
		if c[0] != firstCommit {
			wantError(t, repo, "absent", ErrNotFound.Error())
		}
		if entries, _ := os.ReadDir(os.Getenv("HF_HUB_CACHE")); len(entries) > 0 {
			t.Errorf("commit and etag %q left %v in the cache", c, entries)
		}
	}
}

func TestUnreachableHub(t *testing.T) {
	serve(t, http.NotFound).Close()
	wantError(t, repo, "a", "offline and not cached")

	// Nothing answers the TLS handshake, so the connection is never made.
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	t.Setenv("HF_ENDPOINT", "https://"+silent.Addr().String())
	if _, err := OptionalModelFile(t.Context(), repo, "a"); !errors.Is(err, ErrOffline) || !strings.Contains(err.Error(), "no connection") {
		t.Errorf("got %v, want ErrOffline for want of a connection", err)
	}
	t.Setenv("HF_HUB_ETAG_TIMEOUT", "0.05")
	wantError(t, repo, "a", "no answer for 50ms")
}
