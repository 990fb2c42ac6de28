package tokenizer

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
)

func checkChat(t *testing.T, tokenizer *Tokenizer, folder string) {
	q := question{Path: filepath.Join(folder, configFile), Conversations: [][]Message{
		{{"user", "Hello"}},
		{{"system", "Be brief."}, {"user", " <b>\"é\" & {{ x }}\n"}},
		{{"user", "One"}, {"assistant", "<think>\nhm\n</think>\n\nTwo"}, {"user", ""}},
	}}
	for _, text := range randomTexts(200, fragments) {
		text = strings.ReplaceAll(text, "\x1c", "") // the gap that Chat documents
		q.Conversations = append(q.Conversations, []Message{{"system", text}, {"user", text}, {"assistant", text}, {"user", text}})
	}
	for i, want := range askPython[[]string](t, "chat", q) {
		if got := must(tokenizer.Chat(q.Conversations[i]))(t); got != want {
			t.Fatalf("Chat(%+q) = %+q, Jinja2 gives %+q", q.Conversations[i], got, want)
		}
	}
}

func TestTemplateFeaturesMatchJinja2(t *testing.T) {
	t.Parallel()
	template := "{{ strftime_now('%Y-%m-%d, %d %b %Y, %B %A %a %y %j %-d %% 1 Jan') }}\r\n" +
		"  {% for message in messages %}\r\n{{ message.keys() | join(',') }}{{ message.content }}\n  {% endfor %}\n" +
		"{{ bos_token }}{{ pad_token }}{{ tools is none }}\n\n"
	folder := writeModel(t, object{
		tokenizerFile: tiny(nil),
		configFile:    object{"chat_template": template, "bos_token": "<s>", "pad_token": nil},
	})
	checkChat(t, load(t, folder), folder)
}

func chatWith(t *testing.T, files object) (string, error) {
	files[tokenizerFile] = tiny(nil)
	return load(t, writeModel(t, files)).Chat([]Message{{"user", "hi"}})
}

func TestTemplateSources(t *testing.T) {
	const template = "{{ bos_token }}{{ messages[0].content }}{% if add_generation_prompt %}>{% endif %}"
	named := []object{{"name": "tool_use", "template": "wrong"}, {"name": "default", "template": template}}
	for name, files := range map[string]object{
		"config":       {configFile: object{"chat_template": template, "bos_token": "<s>"}},
		"named list":   {configFile: object{"chat_template": named, "bos_token": object{"content": "<s>"}}},
		"file wins":    {configFile: object{"chat_template": "wrong", "bos_token": "<s>"}, templateFile: template + "\n"},
		"file alone":   {templateFile: "<s>" + template},
		"with the BOM": {configFile: "\uFEFF" + `{"bos_token": "<s>"}`, templateFile: "\uFEFF" + template},
	} {
		if got, err := chatWith(t, files); got != "<s>hi>" || err != nil {
			t.Errorf("%s: Chat = %q, %v", name, got, err)
		}
	}
}

func TestChatErrors(t *testing.T) {
	for _, files := range []object{{}, {configFile: object{"chat_template": nil}}} {
		if _, err := chatWith(t, files); !errors.Is(err, ErrNoChatTemplate) {
			t.Errorf("Chat = %v, want ErrNoChatTemplate", err)
		}
	}
	for want, files := range map[string]object{
		"not valid JSON":       {configFile: `{"chat_template": "x"`},
		"chat template":        {templateFile: "{% if %}"},
		"roles must alternate": {templateFile: "{{ raise_exception('roles must alternate') }}"},
		"division by zero":     {templateFile: "{{ 1 // 0 }}"},
		"%Q":                   {templateFile: "{{ strftime_now('%Q') }}"},
	} {
		if _, err := chatWith(t, files); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Chat = %v, want an error with %q", err, want)
		}
	}
}
