package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

const (
	chatPath = "/v1/chat/completions"
	textPath = "/v1/completions"
	streamed = `{"prompt":[1,2,3],"messages":[{"role":"user","content":"a b c"}],` +
		`"max_tokens":10,"stream":true,"stream_options":{"include_usage":true}}`
)

func start(t *testing.T, cfg config, quirk string) string {
	t.Helper()
	cfg.tokensPerEvent = max(1, cfg.tokensPerEvent)
	if quirk != "" {
		check(t, cfg.quirks.set(quirk))
	}
	ln, err := listen("127.0.0.1:0", nil)
	check(t, err)
	t.Cleanup(func() { ln.Close() })
	go func() { _ = serve(ln, cfg) }() // it ends when the listener is closed
	return "http://" + ln.Addr().String()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func post(t *testing.T, url, body string) *http.Response {
	t.Helper()
	resp, err := http.Post(url, "application/json", strings.NewReader(body))
	check(t, err)
	t.Cleanup(func() { resp.Body.Close() })
	return resp
}

func truth(t *testing.T, url string) (r report) {
	t.Helper()
	resp, err := http.Get(url + "/truth")
	check(t, err)
	defer resp.Body.Close()
	check(t, json.NewDecoder(resp.Body).Decode(&r))
	return r
}

// seen is what a careful client makes of a stream.
type seen struct {
	content, reasoning, events, usage, comments int
	finished, done, errored, cut                bool
}

func consume(t *testing.T, body io.Reader) (s seen) {
	t.Helper()
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		data, isData := strings.CutPrefix(lines.Text(), "data: ")
		if strings.HasPrefix(lines.Text(), ":") {
			s.comments++
		}
		s.done = s.done || data == "[DONE]"
		if !isData || s.done {
			continue
		}
		var event struct {
			Choices []struct {
				Text  string
				Delta struct {
					Content   string
					Reasoning string `json:"reasoning_content"`
				}
				Finish string `json:"finish_reason"`
			}
			Usage struct {
				Tokens int `json:"completion_tokens"`
			}
			Error any
		}
		check(t, json.Unmarshal([]byte(data), &event))
		s.errored = s.errored || event.Error != nil
		s.usage = max(s.usage, event.Usage.Tokens)
		for _, c := range event.Choices {
			content, reasoning := countWords(c.Text+c.Delta.Content), countWords(c.Delta.Reasoning)
			s.content += content
			s.reasoning += reasoning
			s.events += min(1, content+reasoning)
			s.finished = s.finished || c.Finish == "length"
		}
	}
	s.cut = lines.Err() != nil
	return s
}

func TestStreamsMatchTruth(t *testing.T) {
	for _, tc := range []struct {
		path, quirk string
		perEvent    int
		want        seen
	}{
		{textPath, "", 1, seen{content: 10, events: 10, usage: 10}},
		{chatPath, "", 4, seen{content: 10, events: 4, usage: 10}},
		{chatPath, "reasoning", 1, seen{content: 5, reasoning: 5, events: 10, usage: 10}},
		{textPath, "comments", 1, seen{content: 10, events: 10, usage: 10, comments: 2}},
		{textPath, "no-usage", 1, seen{content: 10, events: 10}},
		{chatPath, "role-first,crlf,split-utf8,batch", 1, seen{content: 10, events: 10, usage: 10}},
	} {
		t.Run(fmt.Sprint(tc.path, " ", tc.quirk), func(t *testing.T) {
			url := start(t, config{ttft: 20 * time.Millisecond, gap: 2 * time.Millisecond, tokensPerEvent: tc.perEvent}, tc.quirk)
			tc.want.finished, tc.want.done = true, true
			began := time.Now()
			if got := consume(t, post(t, url+tc.path, streamed).Body); got != tc.want {
				t.Errorf("got %+v, want %+v", got, tc.want)
			}
			elapsed := millis(time.Since(began))
			r := truth(t, url)
			if r.Requests != 1 || r.Tokens != 10 || r.PromptTokens != 3 || r.Events != tc.want.events ||
				r.TTFT.Mean < 20 || r.E2E.Mean < 38 || r.E2E.Mean > elapsed {
				t.Errorf("after %.1f ms: %+v", elapsed, r)
			}
		})
	}
}

func TestWireShape(t *testing.T) {
	r := reply{ttft: time.Second, gap: time.Second, tokensPerEvent: 1, chat: true, streaming: true, tokens: 5}
	check(t, r.quirks.set("role-first,crlf,split-utf8,batch"))
	var got []string
	for w := range r.writes {
		if bytes.Contains(w.data, []byte("\n\n")) {
			t.Errorf("bare line feeds in %q", w.data)
		}
		got = append(got, fmt.Sprintf("%v/%d/%t", w.at, w.events, utf8.Valid(w.data)))
	}
	const want = "[0s/0/true 0s/0/true 999ms/0/false 1s/1/false 4.999s/0/false 5s/4/false 5s/0/true]"
	if fmt.Sprint(got) != want {
		t.Errorf("due/events/valid UTF-8:\n got %v\nwant %v", got, want)
	}
}

func TestFailuresAreCountedApart(t *testing.T) {
	for quirk, want := range map[string]seen{
		"error-event": {content: 5, events: 5, errored: true, done: true},
		"cut":         {content: 5, events: 5, cut: true},
	} {
		url := start(t, config{}, quirk)
		for i := 1; i <= 20; i++ {
			if got := consume(t, post(t, url+textPath, streamed).Body); (got == want) != (i%10 == 0) {
				t.Errorf("%s: request %d: %+v", quirk, i, got)
			}
		}
		if r := truth(t, url); r.Requests != 18 || r.Tokens != 180 || r.FailedRequests != 2 || r.FailedTokens != 10 {
			t.Errorf("%s: %+v", quirk, r)
		}
		post(t, url+"/reset", "")
		if r := truth(t, url); r != (report{}) {
			t.Errorf("%s: after reset: %+v", quirk, r)
		}
	}
}

func TestNonStreamingKeepsTheConnection(t *testing.T) {
	url := start(t, config{}, "")
	for i, path := range []string{textPath, chatPath} {
		var reused bool
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) { reused = c.Reused }})
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+path,
			strings.NewReader(`{"prompt":"a b","messages":[{"content":[{"text":"a b"}]}],"max_tokens":9,"max_completion_tokens":2}`))
		check(t, err)
		resp, err := http.DefaultClient.Do(req)
		check(t, err)
		body, err := io.ReadAll(resp.Body)
		check(t, err)
		resp.Body.Close()
		if reused != (i > 0) || !json.Valid(body) || !bytes.Contains(body, []byte(`" the of"`)) || !bytes.Contains(body, []byte(`"total_tokens":4`)) {
			t.Errorf("%s: reused %t, body %s", path, reused, body)
		}
	}
}

func TestSlowAndVanishingClients(t *testing.T) {
	url := start(t, config{}, "")
	const long = `{"prompt":"a","max_tokens":100000,"stream":true}`
	await := func(ok func(report) bool) {
		t.Helper()
		for deadline := time.Now().Add(10 * time.Second); !ok(truth(t, url)); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("gave up at %+v", truth(t, url))
			}
		}
	}
	slow := post(t, url+textPath, long)
	await(func(r report) bool { return r.Stalls > 0 })
	if got := consume(t, slow.Body); got.content != 100000 || !got.done {
		t.Errorf("after a stall: %+v", got)
	}
	post(t, url+textPath, long).Body.Close()
	await(func(r report) bool { return r.Requests == 1 && r.AbortedRequests == 1 && r.InFlight == 0 })
}

func TestRefusals(t *testing.T) {
	url := start(t, config{}, "slow-health=60")
	resp, err := http.Get(url + "/health")
	check(t, err)
	resp.Body.Close()
	if resp.StatusCode != http.StatusServiceUnavailable {
		t.Errorf("/health: %s", resp.Status)
	}
	for _, body := range []string{`{`, `{}`, `{"prompt":["a","b"]}`, `{"prompt":"a","max_tokens":0}`} {
		if resp := post(t, url+textPath, body); resp.StatusCode != http.StatusBadRequest {
			t.Errorf("%s: %s", body, resp.Status)
		}
	}
	for _, list := range []string{"nonsense", "slow-health=", "cut,error-event"} {
		if new(quirks).set(list) == nil {
			t.Errorf("quirk %q was accepted", list)
		}
	}
}

func TestSummarize(t *testing.T) {
	got := summarize([]time.Duration{100 * time.Millisecond, 0})
	if want := (summary{Mean: 50, P50: 50, P99: 99}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
