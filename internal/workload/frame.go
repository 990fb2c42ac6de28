package workload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"plateau/internal/tokenizer"
)

// Template names a way to frame a prompt as a user's turn.
type Template string

// The templates.
const (
	NoTemplate Template = ""
	// TokenizerTemplate is the chat template that comes with the tokenizer.
	TokenizerTemplate Template = "tokenizer"
	// DeepSeekV4Template is the thinking form of DeepSeek-V4, which ships no template.
	DeepSeekV4Template Template = "deepseek-v4"
	// DeepSeekV4MaxTemplate adds that model's instruction for the greatest reasoning effort.
	DeepSeekV4MaxTemplate Template = "deepseek-v4-max"
)

// leadWord starts random text inside a template, since templates trim a leading space.
const leadWord = "A"

// frame is what surrounds the drawn part of a prompt.
type frame struct {
	before, after string // the template's text, where the client applies it
	lead          string
	// tokens is what the server counts beyond the drawn part, and shared is how many come before it.
	tokens, shared int
	special        int
}

func newFrame(cfg Config, lexicon *Lexicon) (f frame, err error) {
	if cfg.Text && !cfg.Chat {
		f.special = lexicon.special
	}
	f.tokens, f.shared = f.special, f.special
	if cfg.Template == NoTemplate {
		return f, nil
	}
	t := lexicon.tokenizer
	if t == nil {
		return f, errors.New("a chat template needs the model's tokenizer files")
	}
	const marker = "PlateauContentMarker"
	effort := ""
	if cfg.Template == DeepSeekV4MaxTemplate {
		if effort, err = maxEffort(cfg.ModelDir); err != nil {
			return f, err
		}
	}
	turn := "<｜begin▁of▁sentence｜>" + effort + "<｜User｜>" + marker + "<｜Assistant｜><think>"
	if cfg.Template == TokenizerTemplate {
		if turn, err = t.Chat([]tokenizer.Message{{Role: "user", Content: marker}}); err != nil {
			return f, err
		}
	}
	if strings.Count(turn, marker) != 1 {
		return f, errors.New("the chat template does not place a user's text exactly once")
	}
	before, after, _ := strings.Cut(turn, marker)
	if cfg.Dataset == Random || cfg.Dataset == Mooncake || cfg.Dataset == ShareGPTFitted {
		f.lead = leadWord
	}
	const sample = 16
	words := string(lexicon.words().appendRandom(nil, 0, sample))
	f.tokens += t.Count(before+f.lead+words+after) - sample
	f.shared += t.Count(before + f.lead)
	if !cfg.Chat {
		f.before, f.after = before, after
	}
	return f, nil
}

// ErrNoEffortText means that a checkpoint lacks the file with DeepSeek-V4's instruction.
var ErrNoEffortText = errors.New("has no encoding/encoding_dsv4.py with REASONING_EFFORT_MAX")

var (
	effortConstant = regexp.MustCompile(`(?ms)^REASONING_EFFORT_MAX\b[^=]*= \((.*?)^\)`)
	stringLiteral  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// maxEffort reads the instruction from the encoder that comes with the checkpoint, in a template's place.
func maxEffort(modelDir string) (text string, err error) {
	source, _ := os.ReadFile(filepath.Join(modelDir, "encoding", "encoding_dsv4.py")) // no file has no constant
	constant := effortConstant.FindSubmatch(source)
	if constant == nil {
		return "", fmt.Errorf("%s %w", modelDir, ErrNoEffortText)
	}
	for _, literal := range stringLiteral.FindAll(constant[1], -1) {
		text += gjson.ParseBytes(literal).Str
	}
	return text, nil
}

// drawnLength is how many tokens must be drawn for a prompt of the given length.
func (f frame) drawnLength(cfg Config, length int) int {
	if cfg.SpecialOnTop {
		length += f.special
	}
	return length - f.tokens
}

// checkRoom refuses prompts that the frame alone would fill.
func (f frame) checkRoom(cfg Config, shortest int) error {
	if f.drawnLength(cfg, shortest) < 1 {
		return fmt.Errorf("a prompt of %d tokens is too short: the chat template and special tokens take %d", shortest, f.tokens)
	}
	return nil
}

// brackets are the JSON text on either side of a text prompt's own part.
func (f frame) brackets() (opening, closing []byte) {
	return appendEscaped([]byte{'"'}, f.before+f.lead), append(appendEscaped(nil, f.after), '"')
}

// appendEscaped appends text as it stands between the quotes of a JSON string.
func appendEscaped(dst []byte, text string) []byte {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return append(dst, quoted.Bytes()[1:quoted.Len()-len("\"\n")]...)
}
