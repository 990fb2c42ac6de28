// Package server asks a running server about itself: its health, its token counts, its counters. None
// of this happens while a load is being timed.
package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

const (
	askTimeout = 5 * time.Second
	// A profiler writes its trace, and a busy server its timings, before answering.
	slowTimeout   = 30 * time.Minute
	maxReplyBytes = 256 << 20
)

// Client talks to one server, directly: it uses no proxy and follows no redirect.
type Client struct {
	Base     *url.URL
	Header   http.Header
	Insecure bool

	web          *http.Client
	contentField atomic.Bool // /tokenize takes llama.cpp's form
}

// New returns a client for a base URL.
func New(base *url.URL, header http.Header, insecure bool) *Client {
	return &Client{Base: base, Header: header, Insecure: insecure, web: &http.Client{
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: insecure}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Release closes idle connections, each of which may hold one of the server's threads.
func (c *Client) Release() { c.web.CloseIdleConnections() }

// URL puts a route, which may have a query, after the base. A /v1 that both have is taken once.
func (c *Client) URL(route string) (*url.URL, error) {
	return url.Parse(strings.TrimSuffix(strings.TrimRight(c.Base.String(), "/"), "/v1") + route)
}

// StatusError is an answer other than 2xx.
type StatusError struct {
	Route  string
	Status int
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%s answered %d %s", e.Route, e.Status, http.StatusText(e.Status))
}

// ask sends a GET, or a POST if there is a body.
func (c *Client) ask(ctx context.Context, timeout time.Duration, route string, body map[string]any) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	target, err := c.URL(route)
	if err != nil {
		return nil, err
	}
	method, content := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		if content, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	request.Header, request.Host = c.Header.Clone(), c.Header.Get("Host")
	request.Header.Set("Content-Type", "application/json")
	response, err := c.web.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%s at %s: %w", route, target.Host, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return nil, &StatusError{route, response.StatusCode}
	}
	return io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
}

// Health succeeds when the route answers 2xx and, if it ends in #KEY>=N, with JSON that has at least N at
// that key. Some engines generate a token to answer it.
func (c *Client) Health(ctx context.Context, route string) error {
	route, condition, _ := strings.Cut(route, "#")
	reply, err := c.ask(ctx, time.Minute, route, nil)
	if key, least, _ := strings.Cut(condition, ">="); err == nil && condition != "" {
		if found := gjson.GetBytes(reply, key).Int(); found < gjson.Parse(least).Int() {
			return fmt.Errorf("%s has %d %s, of %s", route, found, key, least)
		}
	}
	return err
}

// FirstModel returns the name that the server lists first, and the path or Hub name behind it.
func (c *Client) FirstModel(ctx context.Context) (name, root string, err error) {
	reply, err := c.ask(ctx, askTimeout, "/v1/models", nil)
	if err != nil {
		return "", "", err
	}
	model := gjson.GetBytes(reply, "data.0")
	if name = model.Get("id").Str; name == "" {
		return "", "", errors.New("/v1/models lists no model")
	}
	return name, model.Get("root").Str, nil
}

// versionRoutes have the engine's version at a key: TensorRT-LLM's and vLLM's, SGLang's two, and llama.cpp's.
var versionRoutes = [][2]string{{"/version", "version"}, {"/server_info", "version"}, {"/get_server_info", "version"}, {"/props", "build_info"}}

// Version is the engine's, or empty if it does not tell.
func (c *Client) Version(ctx context.Context) string {
	for _, route := range versionRoutes {
		reply, err := c.ask(ctx, askTimeout, route[0], nil)
		if version := gjson.GetBytes(reply, route[1]).Str; version != "" || errors.Is(err, context.DeadlineExceeded) {
			return fmt.Sprintf("%.100s", version)
		}
	}
	return ""
}

// CountTokens asks how many tokens a text prompt is, special tokens included.
func (c *Client) CountTokens(ctx context.Context, model, text string) (int, error) {
	contentField := c.contentField.Load()
	body := map[string]any{"model": model, "prompt": text}
	if contentField {
		body = map[string]any{"content": text, "add_special": true}
	}
	reply, err := c.ask(ctx, askTimeout, "/tokenize", body)
	if err != nil {
		return 0, err
	}
	tokens := gjson.GetBytes(reply, "tokens.#")
	if !tokens.Exists() {
		return 0, errors.New("/tokenize gave no tokens")
	}
	// llama.cpp ignores a field that it does not know, and counts the empty text.
	if tokens.Int() == 0 && strings.TrimSpace(text) != "" && !contentField {
		c.contentField.Store(true)
		return c.CountTokens(ctx, model, text)
	}
	return int(tokens.Int()), nil
}

// ResetCache empties the prefix cache, and checks the answer: vLLM and Dynamo report a failure inside
// a 200. Engines refuse while the last requests still hold blocks, so a refusal is tried again.
func (c *Client) ResetCache(ctx context.Context, route string) error {
	for wait := 50 * time.Millisecond; ; wait *= 2 {
		reply, err := c.ask(ctx, time.Minute, route, map[string]any{})
		if err == nil && (gjson.GetBytes(reply, "success").Type == gjson.False || gjson.GetBytes(reply, "failed_workers.#").Int() > 0) {
			err = fmt.Errorf("%s answered that it failed", route)
		} else if status, ok := errors.AsType[*StatusError](err); !ok || status.Status != http.StatusBadRequest {
			return err
		}
		if wait > time.Second {
			return err
		}
		time.Sleep(wait)
	}
}

// Profile starts or stops the engine's profiler.
func (c *Client) Profile(ctx context.Context, route string, body map[string]any) error {
	_, err := c.ask(ctx, slowTimeout, route, body)
	return err
}
