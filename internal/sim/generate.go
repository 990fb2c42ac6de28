package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"plateau/internal/openai"
	"plateau/internal/tokenizer"
)

const (
	defaultMaxTokens = 16
	outputWord       = " token"
	// A reply that is not streamed needs deliveries only so that a router can notice a client that has gone.
	unstreamedInterval = 64
)

type generateRequest struct {
	Prompt   json.RawMessage `json:"prompt"`
	Messages []struct {
		Role    string          `json:"role"`
		Content json.RawMessage `json:"content"`
	} `json:"messages"`
	MaxTokens           *int `json:"max_tokens"`
	MaxCompletionTokens *int `json:"max_completion_tokens"`
	Stream              bool `json:"stream"`
	StreamOptions       struct {
		IncludeUsage    bool `json:"include_usage"`
		ContinuousUsage bool `json:"continuous_usage_stats"`
	} `json:"stream_options"`
}

func (s *Server) generate(w http.ResponseWriter, r *http.Request) {
	var request generateRequest
	if !readJSON(w, r, &request) {
		return
	}
	chat := r.URL.Path == openai.ChatPath
	q, err := s.newSequence(&request, chat)
	if err != nil {
		writeError(w, http.StatusBadRequest, err)
		return
	}
	request.Prompt, request.Messages = nil, nil
	if !request.Stream {
		q.leastInterval = unstreamedInterval
	}
	reply := s.newReply(w, q, chat, request.Stream)
	var delivered atomic.Int64
	news := make(chan struct{}, 1)
	q.deliver = func(tokens int) {
		if request.Stream || tokens == q.maxTokens {
			delivered.Store(int64(tokens))
			signal(news)
		}
	}
	s.submit(q)
	defer q.abandoned.Store(true)

	for sent := 0; sent < q.maxTokens; {
		if request.Stream && sent > 0 {
			_ = http.NewResponseController(w).Flush() // a client that has gone ends the context
		}
		select {
		case <-news:
		case <-r.Context().Done():
			return
		}
		tokens := int(delivered.Load())
		if request.Stream && tokens > sent {
			reply.chunk(sent, tokens, request.StreamOptions.IncludeUsage && request.StreamOptions.ContinuousUsage)
		}
		sent = tokens
	}
	if request.Stream {
		reply.end(request.StreamOptions.IncludeUsage)
	} else {
		reply.whole()
	}
}

func (s *Server) newSequence(request *generateRequest, chat bool) (*sequence, error) {
	var ids []uint32
	if prompt := gjson.ParseBytes(request.Prompt); chat {
		ids = s.encodeChat(request)
	} else if prompt.Type == gjson.String {
		ids = s.encode(prompt.Str, true)
	} else if json.Unmarshal(request.Prompt, &ids) != nil {
		return nil, errors.New("prompt must be one string or one list of token ids")
	}
	q := &sequence{promptTokens: len(ids), maxTokens: *cmp.Or(request.MaxCompletionTokens, request.MaxTokens, new(defaultMaxTokens))}
	if s.Config.PrefixCache {
		q.blocks = blockKeys(ids)
	}
	switch room := min(s.Config.MaxSeqLen, s.Config.KVTokens); {
	case q.promptTokens == 0:
		return nil, errors.New("the prompt is empty")
	case q.maxTokens < 1:
		return nil, errors.New("max_tokens must be at least 1")
	case q.maxTokens > room-q.promptTokens:
		return nil, fmt.Errorf("%d prompt tokens and %d output tokens exceed the context of %d", q.promptTokens, q.maxTokens, room)
	}
	return q, nil
}

func (s *Server) encodeChat(request *generateRequest) []uint32 {
	var messages []tokenizer.Message
	var plain []string
	for _, m := range request.Messages {
		content := gjson.ParseBytes(m.Content)
		parts := []string{content.Str}
		for _, part := range content.Get("#.text").Array() {
			parts = append(parts, part.Str)
		}
		text := strings.Join(parts, "")
		messages, plain = append(messages, tokenizer.Message{Role: m.Role, Content: text}), append(plain, text)
	}
	if s.Tokenizer != nil {
		if framed, err := s.Tokenizer.Chat(messages); err == nil { // a base model has no template
			return s.encode(framed, false)
		}
	}
	return s.encode(strings.Join(plain, " "), false)
}

func (s *Server) encode(text string, addSpecial bool) []uint32 {
	ids := []uint32{}
	if s.Tokenizer == nil {
		for word := range strings.FieldsSeq(text) {
			ids = append(ids, crc32.ChecksumIEEE([]byte(word)))
		}
		return ids
	}
	if addSpecial {
		ids = make([]uint32, s.Tokenizer.SpecialCount())
	}
	return s.Tokenizer.Encode(ids, text)
}

// reply writes a response in vLLM's form.
type reply struct {
	io.Writer
	*sequence
	chat    bool
	opening string // each object, up to its choices
}

func (s *Server) newReply(w http.ResponseWriter, q *sequence, chat, stream bool) *reply {
	object, contentType := "text_completion", "application/json"
	if chat {
		object = "chat.completion"
	}
	if stream {
		object, contentType = strings.Replace(object, "chat.completion", "chat.completion.chunk", 1), "text/event-stream"
	}
	w.Header().Set("Content-Type", contentType)
	model, _ := json.Marshal(s.Model) // a string always encodes
	opening := fmt.Sprintf(`{"id":"sim-%d","object":%q,"created":%d,"model":%s,"choices":`, s.serial.Add(1), object, time.Now().Unix(), model)
	return &reply{Writer: w, sequence: q, chat: chat, opening: opening}
}

func (r *reply) chunk(from, to int, withUsage bool) {
	if r.chat && from == 0 {
		fmt.Fprintf(r, `data: %s[{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}]}`+"\n\n", r.opening)
	}
	usage := ""
	if withUsage {
		usage = r.usage(to)
	}
	fmt.Fprintf(r, "data: %s%s%s}\n\n", r.opening, r.choices(`"delta":{`, from, to), usage)
}

func (r *reply) end(withUsage bool) {
	if withUsage {
		fmt.Fprintf(r, "data: %s[]%s}\n\n", r.opening, r.usage(r.maxTokens))
	}
	fmt.Fprint(r, "data: [DONE]\n\n")
}

func (r *reply) whole() {
	fmt.Fprintf(r, "%s%s%s}\n", r.opening, r.choices(`"message":{"role":"assistant",`, 0, r.maxTokens), r.usage(r.maxTokens))
}

func (r *reply) choices(chatField string, from, to int) string {
	text, finish := strings.Repeat(outputWord, to-from), "null"
	if to == r.maxTokens {
		if finish = `"length"`; r.verified > 0 { // as TensorRT-LLM reports it
			finish += fmt.Sprintf(`,"avg_decoded_tokens_per_iter":%g`, float64(r.maxTokens-1)/float64(r.verified))
		}
	}
	if r.chat {
		return `[{"index":0,` + chatField + `"content":"` + text + `"},"finish_reason":` + finish + `}]`
	}
	return `[{"index":0,"text":"` + text + `","finish_reason":` + finish + `}]`
}

func (r *reply) usage(tokens int) string {
	return fmt.Sprintf(`,"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
		r.promptTokens, tokens, r.promptTokens+tokens, r.cached)
}
