// Package openai speaks the completions and chat routes of the OpenAI API: it writes request bodies
// and turns replies, streamed or whole, into records.
package openai

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
)

// The usual paths of the two routes.
const (
	CompletionsPath = "/v1/completions"
	ChatPath        = "/v1/chat/completions"
)

// SimulatedHeader is the reply header by which the simulator marks whatever measures it.
const SimulatedHeader = "X-Plateau-Simulated"

// Format is what all request bodies of a load have in common.
type Format struct {
	// Models are used in turn; there are several only when LoRA adapters share a load.
	Models []string
	Chat   bool
	// ContentParts sends a chat message as a list of typed parts instead of a string.
	ContentParts bool
	Stream       bool
	IgnoreEOS    bool
	// Extra is merged over the fields above.
	Extra map[string]any
}

// Encoder writes request bodies.
type Encoder struct {
	openings [][]byte // for each model, all that comes before the prompt
	middle   string   // from the prompt to the output length
}

// NewEncoder renders the constant part of a body once.
func NewEncoder(f Format) (*Encoder, error) {
	before, after := `,"prompt":`, `,"max_tokens":`
	switch {
	case f.Chat && f.ContentParts:
		before, after = `,"messages":[{"role":"user","content":[{"type":"text","text":`, `}]}],"max_completion_tokens":`
	case f.Chat:
		before, after = `,"messages":[{"role":"user","content":`, `}],"max_completion_tokens":`
	}
	e := &Encoder{middle: after}
	for _, model := range f.Models {
		fields := map[string]any{"model": model, "stream": f.Stream}
		if f.Stream { // trtllm-serve refuses stream options on a request that does not stream
			fields["stream_options"] = map[string]any{"include_usage": true}
		}
		if f.IgnoreEOS {
			fields["ignore_eos"] = true
		}
		maps.Copy(fields, f.Extra)
		object, err := json.Marshal(fields)
		if err != nil {
			return nil, fmt.Errorf("extra body: %w", err)
		}
		e.openings = append(e.openings, append(object[:len(object)-1], before...))
	}
	return e, nil
}

// AppendOpening appends the body of the given request up to its prompt, which is a JSON value.
func (e *Encoder) AppendOpening(dst []byte, index int) []byte {
	return append(dst, e.openings[index%len(e.openings)]...)
}

// AppendClosing appends what follows the prompt.
func (e *Encoder) AppendClosing(dst []byte, maxTokens int) []byte {
	return append(strconv.AppendInt(append(dst, e.middle...), int64(maxTokens), 10), '}')
}
