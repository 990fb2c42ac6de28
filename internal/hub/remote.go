package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const maxRedirects = 10

// fileInfo is what the Hub says about a file.
type fileInfo struct {
	commit, etag string
	size         int64 // -1 if unknown
	absent       bool  // the repository exists, and the file does not
}

func (r request) describe(ctx context.Context, revision string) (fileInfo, error) {
	asking, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := timeoutSetting("HF_HUB_ETAG_TIMEOUT", 10*time.Second)
	defer cancelAfter(timeout, cancel, "no answer").Stop()
	if r.optional {
		connecting := cancelAfter(optionalConnectTimeout, cancel, "no connection")
		defer connecting.Stop()
		asking = httptrace.WithClientTrace(asking, &httptrace.ClientTrace{
			GotConn: func(httptrace.GotConnInfo) { connecting.Stop() },
		})
	}
	response, err := r.send(asking, http.MethodHead, revision)
	if err != nil {
		return fileInfo{}, cmp.Or(ctx.Err(), fmt.Errorf("%w: cannot reach the Hub: %w", ErrOffline, err))
	}
	defer response.Body.Close()

	header := response.Header
	etag := cmp.Or(header.Get("X-Linked-Etag"), header.Get("Etag"))
	info := fileInfo{
		commit: header.Get("X-Repo-Commit"),
		etag:   strings.Trim(strings.TrimPrefix(etag, "W/"), `"`),
		size:   -1,
	}
	if response.StatusCode >= http.StatusBadRequest {
		info.absent = isFileAbsent(response)
		return info, refusal(response)
	}
	if !isPathSafe(info.commit) || !isPathSafe(info.etag) {
		return info, errors.New("the server gave no usable commit hash and etag: check HF_ENDPOINT and any proxy")
	}
	if size, err := strconv.ParseInt(header.Get("X-Linked-Size"), 10, 64); err == nil {
		info.size = size
	} else if response.StatusCode == http.StatusOK {
		info.size = response.ContentLength
	}
	return info, nil
}

func (r request) download(ctx context.Context, info fileInfo, blob io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := timeoutSetting("HF_HUB_DOWNLOAD_TIMEOUT", 30*time.Second)
	stall := cancelAfter(patience, cancel, "stalled: no data")
	defer stall.Stop()
	response, err := r.send(ctx, http.MethodGet, info.commit)
	if err != nil {
		return fmt.Errorf("download: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return refusal(response)
	}
	// A body that ends when the connection does would look complete wherever it was cut.
	if info.size < 0 && response.ContentLength < 0 && response.ProtoMajor == 1 && len(response.TransferEncoding) == 0 {
		return errors.New("download: the server does not give the file's size")
	}
	size, err := io.Copy(progressWriter{blob, func() { stall.Reset(patience) }}, response.Body)
	if err != nil {
		return fmt.Errorf("download ended after %d bytes: %w", size, cmp.Or(context.Cause(ctx), err))
	}
	if info.size >= 0 && size != info.size {
		return fmt.Errorf("download ended after %d bytes, but the file has %d", size, info.size)
	}
	return nil
}

func cancelAfter(timeout time.Duration, cancel context.CancelCauseFunc, what string) *time.Timer {
	return time.AfterFunc(timeout, func() { cancel(fmt.Errorf("%s for %s", what, timeout)) })
}

type progressWriter struct {
	destination io.Writer
	onProgress  func()
}

func (w progressWriter) Write(data []byte) (int, error) {
	defer w.onProgress()
	return w.destination.Write(data)
}

func (r request) send(ctx context.Context, method, revision string) (*http.Response, error) {
	path := "/" + r.repo + "/resolve/" + revision + "/" + r.file
	if r.kind != "models" {
		path = "/" + r.kind + path
	}
	outgoing, err := http.NewRequestWithContext(ctx, method, endpoint()+(&url.URL{Path: path}).EscapedPath(), nil)
	if err != nil {
		return nil, errors.New("HF_ENDPOINT is not a valid URL")
	}
	// Sizes and etags must be those of the file itself.
	outgoing.Header.Set("Accept-Encoding", "identity")
	outgoing.Header.Set("User-Agent", "plateau")
	if token := accessToken(); token != "" {
		outgoing.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Client{CheckRedirect: checkRedirect}).Do(outgoing)
	if err != nil {
		// The outer error quotes the URL, which after a redirect carries a signature.
		return nil, cmp.Or(context.Cause(ctx), errors.Unwrap(err), err)
	}
	return response, nil
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) > maxRedirects {
		return errors.New("too many redirects")
	}
	if hub := earlier[0].URL; next.URL.Scheme == hub.Scheme && next.URL.Host == hub.Host {
		return nil
	}
	// The Hub describes a large file in the answer that redirects to its storage.
	if next.Method == http.MethodHead && next.Response.Header.Get("X-Repo-Commit") != "" {
		return http.ErrUseLastResponse
	}
	// net/http would pass the token on to subdomains and other ports.
	next.Header.Del("Authorization")
	return nil
}

// isFileAbsent accepts a bare 404 because mirrors leave the Hub's error code out.
func isFileAbsent(response *http.Response) bool {
	code := response.Header.Get("X-Error-Code")
	return response.StatusCode == http.StatusNotFound && (code == "EntryNotFound" || code == "")
}

// refusal explains an answer without quoting it, since a server may echo the token.
func refusal(response *http.Response) error {
	switch code, status := response.Header.Get("X-Error-Code"), response.StatusCode; {
	case isFileAbsent(response):
		return ErrNotFound
	case code == "RevisionNotFound":
		return errRevisionGone
	case code == "GatedRepo":
		return errors.New("the repository is gated: accept its terms on the Hub and set HF_TOKEN to a token of that account")
	case code == "RepoNotFound", status == http.StatusUnauthorized: // the Hub hides whether a private one exists
		return fmt.Errorf("%w: no such repository, or it is private and needs a valid HF_TOKEN", ErrNotFound)
	case status == http.StatusForbidden:
		return errors.New("access is forbidden (403): check HF_TOKEN and its permissions")
	default:
		return fmt.Errorf("the Hub answered %d %s", status, http.StatusText(status))
	}
}
