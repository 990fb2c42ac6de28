package server

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
)

func TestHealthCanWaitForACount(t *testing.T) {
	router := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"status":"ready","healthy_workers":2,"total_workers":2}`)
	}))
	defer router.Close()
	base, _ := url.Parse(router.URL)
	for route, want := range map[string]string{
		"/readiness":                    "<nil>",
		"/readiness#healthy_workers>=2": "<nil>",
		"/readiness#healthy_workers>=3": "/readiness has 2 healthy_workers, of 3",
		"/readiness#instances.#>=1":     "/readiness has 0 instances.#, of 1",
	} {
		if got := fmt.Sprint(New(base, http.Header{}, false).Health(t.Context(), route)); got != want {
			t.Errorf("%s: got %s, want %s", route, got, want)
		}
	}
}
