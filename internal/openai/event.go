package openai

import (
	"bytes"
	"cmp"
	"unsafe"

	"github.com/tidwall/gjson"

	"plateau/internal/jsoncheck"
)

// event is one JSON object of a reply. Its strings point into the bytes that it was parsed from.
type event struct {
	choice  bool // it has a choice at all
	role    bool
	answer  bool // it has text for the user, or a tool call
	thought bool // it has reasoning
	ids     bool // it lists output token ids
	fields  int  // how many fields carry output
	text    gjson.Result
	finish  string

	tokensPerStep float64

	usage          bool
	prompt, output int
	cached         int // -1 when not given

	failure string
}

// visible reports whether the event shows, by its content, that it holds a token.
func (e *event) visible() bool { return e.answer || e.thought || e.ids }

// parseEvent fills e, or reports that data is not one whole JSON object.
func parseEvent(e *event, data []byte) bool {
	*e = event{cached: -1}
	if !jsoncheck.Valid(data) {
		return false
	}
	root := gjson.Parse(unsafe.String(unsafe.SliceData(data), len(data)))
	if !root.IsObject() {
		return false
	}
	root.ForEach(func(key, value gjson.Result) bool {
		switch {
		case key.Str == "choices" && value.IsArray():
			value.ForEach(func(_, choice gjson.Result) bool {
				e.choice = true
				e.readChoice(choice)
				return false
			})
		case key.Str == "usage" && value.IsObject():
			e.readUsage(value)
		case key.Str == "error" && value.Type != gjson.Null, key.Str == "object" && value.Str == "error":
			e.failure = errorMessage(root)
		}
		return true
	})
	return true
}

// readChoice takes a choice, or the delta or message inside one: no key occurs on both levels.
func (e *event) readChoice(object gjson.Result) {
	object.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "delta", "message":
			if value.IsObject() {
				e.readChoice(value)
			}
		case "role":
			e.role = value.Str != ""
		case "text", "content":
			e.noteText(value, &e.answer)
		case "reasoning", "reasoning_content":
			e.noteText(value, &e.thought)
		case "tool_calls":
			e.noteList(value, &e.answer)
		case "token_ids":
			e.noteList(value, &e.ids)
		case "finish_reason":
			e.finish = value.Str
		case "avg_decoded_tokens_per_iter":
			e.tokensPerStep = value.Num
		}
		return true
	})
}

func (e *event) noteText(value gjson.Result, kind *bool) {
	if value.Str != "" {
		*kind, e.text = true, value
		e.fields++
	}
}

func (e *event) noteList(value gjson.Result, kind *bool) {
	if value.IsArray() && value.Get("0").Exists() {
		*kind = true
		e.fields++
	}
}

func (e *event) readUsage(usage gjson.Result) {
	usage.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "prompt_tokens":
			e.prompt = count(value)
		case "completion_tokens":
			e.usage, e.output = value.Type == gjson.Number, count(value)
		case "prompt_tokens_details":
			if cached := value.Get("cached_tokens"); cached.Type == gjson.Number {
				e.cached = count(cached)
			}
		}
		return true
	})
}

func count(value gjson.Result) int { return int(min(max(value.Num, 0), 1<<31-1)) }

// errorMessage finds the text in any of the servers' error shapes.
func errorMessage(root gjson.Result) string {
	return cmp.Or(root.Get("error.message").Str, root.Get("error").Str, root.Get("message").Str, root.Get("detail").Str, root.Raw)
}

// pattern is a parsed token event with a hole where its text was. Most events of a stream differ
// only there, and comparing the rest proves one valid and equal far sooner than parsing it.
type pattern struct {
	bytes           []byte
	hole            int // zero while there is no pattern
	answer, thought bool
}

// learn keeps an event if it does nothing but carry one piece of text.
func (p *pattern) learn(e *event, data []byte) {
	p.hole = 0
	if e.fields != 1 || e.text.Str == "" || e.usage || e.prompt != 0 || e.cached >= 0 || e.finish != "" || e.failure != "" {
		return
	}
	start := int(uintptr(unsafe.Pointer(unsafe.StringData(e.text.Raw))) - uintptr(unsafe.Pointer(&data[0])))
	p.bytes = append(append(p.bytes[:0], data[:start+1]...), data[start+len(e.text.Raw)-1:]...)
	p.hole, p.answer, p.thought = start+1, e.answer, e.thought
}

// match fills e if data is the pattern around some text that needs no unescaping.
func (p *pattern) match(e *event, data []byte) bool {
	size := len(data) - len(p.bytes)
	if p.hole == 0 || size <= 0 ||
		!bytes.Equal(data[:p.hole], p.bytes[:p.hole]) || !bytes.Equal(data[p.hole+size:], p.bytes[p.hole:]) {
		return false
	}
	text := data[p.hole : p.hole+size]
	for _, b := range text {
		if b < ' ' || b == '"' || b == '\\' {
			return false
		}
	}
	*e = event{choice: true, answer: p.answer, thought: p.thought, fields: 1, cached: -1}
	e.text.Str = unsafe.String(&text[0], size)
	return true
}
