package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"
)

const (
	failEvery  = 10               // error-event and cut hit every 10th request
	batchSize  = 4                // events per write under batch
	pingEvery  = 8                // writes per comment under comments
	splitPause = time.Millisecond // between the two halves under split-utf8

	lastChunk = "0\r\n\r\n"
	errorJSON = `{"error":{"message":"injected failure","type":"InternalServerError","param":null,"code":500}}`
)

// Generated text cycles through these, one word per token.
var (
	plainWords = []string{" the", " of", " and", " to", " in", " is", " that", " for"}
	wideWords  = []string{" café", " 世界", " 🙂"}
)

// A write is one system call's worth of a reply.
type write struct {
	at     time.Duration // when it is due, counted from reading the request
	data   []byte        // valid until the next write is asked for
	tokens int           // tokens that it completes
	events int           // token-bearing events that it completes
	last   bool
}

// reply scripts the bytes and the timing of one response. It does no I/O.
type reply struct {
	config
	serial                 int // 1 for the first request since a reset
	model                  string
	chat, streaming        bool
	usage, continuousUsage bool
	keepAlive              bool
	promptTokens, tokens   int

	opening []byte // each JSON object, up to the first choice
	framed  []byte // scratch space for chunk
}

// fails reports whether a quirk breaks this reply halfway.
func (r *reply) fails() bool {
	return r.streaming && (r.quirks.errorEvent || r.quirks.cut) && r.serial%failEvery == 0
}

// due is when the nth token, counted from 1, has been generated.
func (r *reply) due(n int) time.Duration {
	return r.ttft + time.Duration(n-1)*r.gap
}

// writes yields the reply in order.
func (r *reply) writes(yield func(write) bool) {
	prefix, object := "cmpl", "text_completion"
	if r.chat {
		prefix, object = "chatcmpl", "chat.completion"
		if r.streaming {
			object += ".chunk"
		}
	}
	model, _ := json.Marshal(r.model) // a string always encodes
	r.opening = fmt.Appendf(nil, `{"id":"%s-%032x","object":"%s","created":%d,"model":%s,"choices":[`,
		prefix, r.serial, object, time.Now().Unix(), model)

	if !r.streaming {
		yield(r.whole())
		return
	}
	_ = r.preamble(yield) && r.body(yield) && r.ending(yield)
}

// preamble yields what comes before the first token.
func (r *reply) preamble(yield func(write) bool) bool {
	if !yield(write{data: r.header("text/event-stream; charset=utf-8", "transfer-encoding: chunked")}) {
		return false
	}
	if r.quirks.comments && !yield(write{data: r.chunk(r.appendPing(nil))}) {
		return false
	}
	if !r.chat {
		return true
	}
	at := r.ttft // vLLM sends the role just ahead of the first token
	if r.quirks.roleFirst {
		at = 0
	}
	role := r.event(`%s{"index":0,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null}]}`, r.opening)
	return yield(write{at: at, data: role})
}

// body yields the tokens. The first always travels alone, and every later
// write is due with its last token, so no setting changes TTFT or TPOT.
func (r *reply) body(yield func(write) bool) bool {
	limit := r.tokens
	if r.fails() {
		limit /= 2
	}
	var buf []byte
	for sent, n := 0, 1; sent < limit; n++ {
		eventSize, events := 1, 1
		if sent > 0 {
			eventSize = r.tokensPerEvent
			if r.quirks.batch {
				events = batchSize
			}
		}
		buf = buf[:0]
		if r.quirks.comments && n%pingEvery == 0 {
			buf = r.appendPing(buf)
		}
		var w write
		for ; w.events < events && sent < limit; w.events++ {
			size := min(eventSize, limit-sent)
			buf = r.appendTokenEvent(buf, sent, sent+size)
			sent += size
			w.tokens += size
		}
		w.at = r.due(sent)

		rest := buf
		if r.quirks.splitUTF8 {
			middle := bytes.LastIndexFunc(buf, func(c rune) bool { return c >= utf8.RuneSelf }) + 1
			if !yield(write{at: max(0, w.at-splitPause), data: r.chunk(buf[:middle])}) {
				return false
			}
			rest = buf[middle:]
		}
		w.data = r.chunk(rest)
		if !yield(w) {
			return false
		}
	}
	return true
}

// ending yields what follows the last token.
func (r *reply) ending(yield func(write) bool) bool {
	at := r.due(r.tokens)
	var closing []byte
	if r.fails() {
		at = r.due(r.tokens/2 + 1)
		if r.quirks.cut {
			r.keepAlive = false
			return yield(write{at: at, last: true})
		}
		closing = r.event(errorJSON)
	} else if r.usage && !r.quirks.noUsage {
		closing = r.event(`%s]%s}`, r.opening, r.appendUsage(nil, r.tokens))
	}
	if closing != nil && !yield(write{at: at, data: closing}) {
		return false
	}
	return yield(write{at: at, data: append(r.event("[DONE]"), lastChunk...), last: true})
}

// whole is the single write of a non-streaming reply.
func (r *reply) whole() write {
	var b []byte
	switch thought := r.reasoningTokens(); {
	case !r.chat:
		b = fmt.Appendf(b, `%s{"index":0,"text":"%s"`, r.opening, r.appendText(nil, 0, r.tokens))
	case thought > 0:
		b = fmt.Appendf(b, `%s{"index":0,"message":{"role":"assistant","reasoning_content":"%s","content":"%s"}`,
			r.opening, r.appendText(nil, 0, thought), r.appendText(nil, thought, r.tokens))
	default:
		b = fmt.Appendf(b, `%s{"index":0,"message":{"role":"assistant","content":"%s"}`, r.opening, r.appendText(nil, 0, r.tokens))
	}
	b = append(b, `,"logprobs":null,"finish_reason":"length","stop_reason":null}]`...)
	if !r.quirks.noUsage {
		b = r.appendUsage(b, r.tokens)
	}
	b = append(b, '}')
	header := r.header("application/json", "content-length: "+strconv.Itoa(len(b)))
	return write{at: r.due(r.tokens), data: slices.Concat(header, b), tokens: r.tokens, last: true}
}

func (r *reply) reasoningTokens() int {
	if r.quirks.reasoning {
		return r.tokens / 2
	}
	return 0
}

// appendTokenEvent appends the event for tokens [from, to). It is the hot
// path, and allocates nothing once b has grown.
func (r *reply) appendTokenEvent(b []byte, from, to int) []byte {
	field, fieldEnd := `"text":"`, `"`
	if r.chat {
		field, fieldEnd = `"delta":{"content":"`, `"}`
		if from < r.reasoningTokens() {
			field = `"delta":{"reasoning_content":"`
		}
	}
	finish := "null"
	if to == r.tokens {
		finish = `"length"`
	}
	b = append(b, "data: "...)
	b = append(b, r.opening...)
	b = appendAll(b, `{"index":0,`, field)
	b = r.appendText(b, from, to)
	b = appendAll(b, fieldEnd, `,"logprobs":null,"finish_reason":`, finish, `,"stop_reason":null}]`)
	switch {
	case r.quirks.noUsage:
	case r.continuousUsage:
		b = r.appendUsage(b, to)
	case !r.chat:
		b = append(b, `,"usage":null`...)
	}
	return appendAll(b, "}", r.blankLine())
}

func (r *reply) appendText(b []byte, from, to int) []byte {
	words := plainWords
	if r.quirks.splitUTF8 {
		words = wideWords
	}
	for i := from; i < to; i++ {
		b = append(b, words[i%len(words)]...)
	}
	return b
}

func (r *reply) appendUsage(b []byte, completion int) []byte {
	return fmt.Appendf(b, `,"usage":{"prompt_tokens":%d,"total_tokens":%d,"completion_tokens":%d}`,
		r.promptTokens, r.promptTokens+completion, completion)
}

func (r *reply) appendPing(b []byte) []byte {
	return appendAll(b, ": ping", r.blankLine())
}

// blankLine ends a line and then the event.
func (r *reply) blankLine() string {
	if r.quirks.crlf {
		return "\r\n\r\n"
	}
	return "\n\n"
}

func (r *reply) header(contentType, framing string) []byte {
	b := appendAll(nil, "HTTP/1.1 200 OK\r\ncontent-type: ", contentType, "\r\n", framing, "\r\n")
	if !r.keepAlive {
		b = append(b, "connection: close\r\n"...)
	}
	return append(b, "\r\n"...)
}

// event formats one SSE event as an HTTP chunk.
func (r *reply) event(format string, args ...any) []byte {
	return r.chunk(appendAll(nil, "data: ", fmt.Sprintf(format, args...), r.blankLine()))
}

// chunk frames payload as an HTTP chunk, valid until the next call.
func (r *reply) chunk(payload []byte) []byte {
	b := strconv.AppendInt(r.framed[:0], int64(len(payload)), 16)
	b = append(b, "\r\n"...)
	b = append(b, payload...)
	b = append(b, "\r\n"...)
	r.framed = b
	return r.framed
}

func appendAll(b []byte, parts ...string) []byte {
	for _, p := range parts {
		b = append(b, p...)
	}
	return b
}
