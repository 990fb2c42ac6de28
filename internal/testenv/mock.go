package testenv

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// Call is one generation request to a Mock, with the means to answer it.
type Call struct {
	Writer  http.ResponseWriter
	Request *http.Request
	// Serial counts calls from 0.
	Serial int
	Body   map[string]any
	Raw    []byte
}

// Mock is a server whose generation routes a test scripts. Other routes can be added to Routes.
type Mock struct {
	*httptest.Server
	Routes *http.ServeMux

	mu    sync.Mutex
	calls []*Call
}

// NewMock returns a mock that has not been started.
func NewMock(tb testing.TB, answer func(*Call)) *Mock {
	m := &Mock{Routes: http.NewServeMux()}
	generate := func(w http.ResponseWriter, r *http.Request) {
		call := &Call{Writer: w, Request: r}
		var err error
		if call.Raw, err = io.ReadAll(r.Body); err != nil {
			return
		}
		if err := json.Unmarshal(call.Raw, &call.Body); err != nil {
			tb.Errorf("the request is not JSON: %v: %.200s", err, call.Raw)
		}
		m.mu.Lock()
		call.Serial, m.calls = len(m.calls), append(m.calls, call)
		m.mu.Unlock()
		answer(call)
	}
	m.Routes.HandleFunc("POST /v1/completions", generate)
	m.Routes.HandleFunc("POST /v1/chat/completions", generate)
	m.Server = httptest.NewUnstartedServer(m.Routes)
	tb.Cleanup(m.Close)
	return m
}

// Serve starts a mock.
func Serve(tb testing.TB, answer func(*Call)) *Mock {
	m := NewMock(tb, answer)
	m.Start()
	return m
}

// Calls returns the requests so far, in order of arrival.
func (m *Mock) Calls() []*Call {
	m.mu.Lock()
	defer m.mu.Unlock()
	return append([]*Call{}, m.calls...)
}

// Prompt is the request's ids, or its text, whichever route it came by.
func (c *Call) Prompt() any {
	messages, chat := c.Body["messages"].([]any)
	if !chat {
		return c.Body["prompt"]
	}
	content := messages[0].(map[string]any)["content"]
	if parts, ok := content.([]any); ok {
		return parts[0].(map[string]any)["text"]
	}
	return content
}

// PromptTokens counts a token for each id or word.
func (c *Call) PromptTokens() int {
	if ids, ok := c.Prompt().([]any); ok {
		return len(ids)
	}
	return len(strings.Fields(c.Prompt().(string)))
}

// MaxTokens is the output length that was asked for.
func (c *Call) MaxTokens() int {
	if n, ok := c.Body["max_completion_tokens"].(float64); ok {
		return int(n)
	}
	return int(c.Body["max_tokens"].(float64))
}

// Wait pauses, unless the client has gone.
func (c *Call) Wait(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.Request.Context().Done():
	}
}

// Event sends one event at once.
func (c *Call) Event(format string, args ...any) {
	fmt.Fprintf(c.Writer, "data: "+format+"\n\n", args...)
	c.Writer.(http.Flusher).Flush()
}

// Tokens sends n events of one token, each after a pause.
func (c *Call) Tokens(n int, pause time.Duration) {
	for range n {
		c.Wait(pause)
		if _, chat := c.Body["messages"]; chat {
			c.Event(`{"choices":[{"delta":{"content":" x"}}]}`)
		} else {
			c.Event(`{"choices":[{"text":" x"}]}`)
		}
	}
}

// Finish ends a stream, and claims the given counts.
func (c *Call) Finish(promptTokens, outputTokens int) {
	c.Event(`{"choices":[{"text":"","finish_reason":"length"}],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`, promptTokens, outputTokens)
	c.Event("[DONE]")
}

// Answer is a faultless reply, slow enough that a busy test machine's delays are small beside it.
func (c *Call) Answer() {
	c.Wait(200 * time.Millisecond)
	if c.Body["stream"] == false {
		fmt.Fprintf(c.Writer, `{"choices":[{"text":"x","finish_reason":"length"}],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`, c.PromptTokens(), c.MaxTokens())
		return
	}
	c.Tokens(c.MaxTokens(), time.Millisecond)
	c.Finish(c.PromptTokens(), c.MaxTokens())
}
