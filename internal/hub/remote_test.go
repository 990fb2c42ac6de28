package hub

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

func TestRefusalsNameTheirCause(t *testing.T) {
	for _, c := range []struct {
		status     int
		code, want string
	}{
		{http.StatusUnauthorized, "GatedRepo", "gated: accept its terms on the Hub and set HF_TOKEN"},
		{http.StatusUnauthorized, "", "no such repository"},
		{http.StatusNotFound, "RepoNotFound", "no such repository"},
		{http.StatusNotFound, "", "not found"},
		{http.StatusForbidden, "", "check HF_TOKEN"},
		{http.StatusTooManyRequests, "", "429"},
	} {
		serve(t, func(w http.ResponseWriter, _ *http.Request) { refuse(w, c.status, c.code) })
		wantError(t, repo, "a", c.want)
	}
	t.Setenv("HF_TOKEN", secret+"\n"+secret)
	wantError(t, repo, "a", "Authorization")
}

func TestTokenStaysWithTheHub(t *testing.T) {
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != "" {
			t.Errorf("the storage host was sent %q", got)
		}
		_, _ = io.WriteString(w, "large")
	}))
	defer storage.Close()
	serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer "+secret:
			refuse(w, http.StatusUnauthorized, "GatedRepo")
		case filepath.Dir(r.URL.Path) != "/renamed":
			http.Redirect(w, r, "/renamed/"+filepath.Base(r.URL.Path), http.StatusTemporaryRedirect)
		default:
			describeAs(w, firstCommit, filepath.Base(r.URL.Path), len("large"))
			http.Redirect(w, r, storage.URL+"/?signature="+secret, http.StatusFound)
		}
	})
	wantFile(t, DatasetFile, "a", "large")

	t.Setenv("HF_TOKEN", "")
	wantError(t, repo, "b", "gated")
	if err := os.WriteFile(filepath.Join(os.Getenv("HF_HOME"), "token"), []byte(secret+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantFile(t, ModelFile, "b", "large")

	storage.Close()
	wantError(t, repo, "c", "download")
}

func TestBrokenDownloadsAreNotCached(t *testing.T) {
	for want, finish := range map[string]func(*http.Request){
		"unexpected EOF":    func(*http.Request) { panic(http.ErrAbortHandler) },
		"the file has 10":   func(*http.Request) {},
		"no data for 500ms": func(r *http.Request) { <-r.Context().Done() },
	} {
		serveHalf(t, finish)
		t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.5")
		wantError(t, repo, "a", want)
		if left, _ := filepath.Glob(filepath.Join(os.Getenv("HF_HUB_CACHE"), "models--*/*/*")); left != nil {
			t.Errorf("%s: the cache holds %v", want, left)
		}
	}
}

func TestCancellingEndsADownload(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	serveHalf(t, func(r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if _, err := ModelFile(ctx, repo, "a"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}

// serveHalf sends half of a file and then calls finish.
func serveHalf(t *testing.T, finish func(*http.Request)) {
	serve(t, func(w http.ResponseWriter, r *http.Request) {
		if describeAs(w, firstCommit, "etag", 10); r.Method == http.MethodGet {
			_, _ = io.WriteString(w, "12345")
			w.(http.Flusher).Flush()
			finish(r)
		}
	})
}
