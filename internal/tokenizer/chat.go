package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/ardanlabs/jinja"
	"github.com/tidwall/gjson"

	"plateau/internal/hub"
)

// ErrNoChatTemplate means that the model comes without a chat template.
var ErrNoChatTemplate = errors.New("the tokenizer has no chat template")

// Message is one turn of a conversation.
type Message struct{ Role, Content string }

// Chat renders messages as the prompt for the assistant's next turn, as transformers'
// apply_chat_template(add_generation_prompt=True, tokenize=False) does. One difference is known: a
// template that trims a message keeps U+001C to U+001F, which Python counts as white space.
func (t *Tokenizer) Chat(messages []Message) (_ string, err error) {
	// The template comes with the model, so a panic in the library must not end a run.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("chat template cannot be rendered: %v", cause)
		}
	}()
	template, err := t.chat()
	if err != nil {
		return "", err
	}
	turns := make([]jinja.Value, len(messages))
	for i, message := range messages {
		turns[i] = jinja.NewDict()
		turns[i].AsDict().Set("role", jinja.NewString(message.Role))
		turns[i].AsDict().Set("content", jinja.NewString(message.Content))
	}
	variables := maps.Clone(template.variables)
	variables["messages"] = jinja.NewList(turns)
	prompt, err := template.compiled.RenderValues(variables)
	if err != nil {
		return "", fmt.Errorf("chat template: %w", err)
	}
	return prompt, nil
}

type chatTemplate struct {
	compiled  *jinja.Template
	variables map[string]jinja.Value
}

func newChatTemplate(configJSON, standalone optionalFile) (*chatTemplate, error) {
	if configJSON.err != nil {
		return nil, fmt.Errorf("chat template: %w", configJSON.err)
	}
	content := bytes.TrimPrefix(configJSON.content, byteOrderMark)
	if content != nil && !gjson.ValidBytes(content) {
		return nil, fmt.Errorf("chat template: %s is not valid JSON", configFile)
	}
	config := gjson.ParseBytes(content)
	source, err := templateSource(config, standalone)
	if err != nil {
		return nil, err
	}
	// Jinja2 reads every kind of line end as "\n" and drops the last one.
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
	compiled, err := jinja.Compile(strings.TrimSuffix(source, "\n"))
	if err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	return &chatTemplate{compiled, templateVariables(config)}, nil
}

func templateSource(config gjson.Result, standalone optionalFile) (string, error) {
	embedded := config.Get("chat_template")
	if embedded.IsArray() {
		embedded = embedded.Get(`#(name=="default").template`)
	}
	switch {
	// Offline, a cache that has a template in the config and no word of the other file is complete.
	case standalone.err != nil && (embedded.Str == "" || !errors.Is(standalone.err, hub.ErrOffline)):
		return "", fmt.Errorf("chat template: %w", standalone.err)
	case standalone.content != nil:
		return string(bytes.TrimPrefix(standalone.content, byteOrderMark)), nil
	case embedded.Str == "":
		return "", ErrNoChatTemplate
	}
	return embedded.Str, nil
}

func templateVariables(config gjson.Result) map[string]jinja.Value {
	variables := map[string]jinja.Value{
		"add_generation_prompt": jinja.NewBool(true),
		"tools":                 jinja.None(),
		"documents":             jinja.None(),
		"strftime_now":          jinja.NewCallable("strftime_now", strftimeNow),
	}
	for name, token := range config.Map() {
		if token.IsObject() {
			token = token.Get("content")
		}
		if strings.HasSuffix(name, "_token") && token.Type == gjson.String {
			variables[name] = jinja.NewString(token.Str)
		}
	}
	return variables
}
