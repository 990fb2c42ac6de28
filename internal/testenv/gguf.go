package testenv

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
)

const (
	tinyVocab, tinyWidth, tinyHidden, tinyLayers = 1000, 64, 128, 2
	// tinySpecial counts the control and byte tokens, which the model must never emit: a lone byte is
	// not UTF-8, and llama-server fails the request.
	tinySpecial = 3 + 256
)

// Types of a GGUF value.
const (
	ggufUint32, ggufInt32, ggufFloat32, ggufString, ggufArray uint32 = 4, 5, 6, 8, 9
)

type ggufWriter struct{ bytes.Buffer }

func (w *ggufWriter) put(values ...any) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			w.put(uint64(len(text)))
			w.WriteString(text)
		} else {
			_ = binary.Write(w, binary.LittleEndian, value) // every value here has a fixed size
		}
	}
}

// WriteTinyModel writes a Llama model with random weights that llama-server loads in a moment.
func WriteTinyModel(tb testing.TB, path string) {
	var tensors, data ggufWriter
	count, random := uint64(0), rand.New(rand.NewPCG(1, 1))
	tensor := func(name string, shape ...uint64) {
		tensors.put(name+".weight", uint32(len(shape)), shape, uint32(0), uint64(data.Len()))
		count++
		weights := make([]float32, shape[0]*append(shape, 1)[1])
		for i := range weights {
			if len(shape) == 1 {
				weights[i] = 1
			} else if name != "output" || i >= tinySpecial*tinyWidth {
				weights[i] = float32(random.NormFloat64() / 10)
			}
		}
		data.put(weights)
	}
	tensor("token_embd", tinyWidth, tinyVocab)
	tensor("output", tinyWidth, tinyVocab)
	tensor("output_norm", tinyWidth)
	for layer := range tinyLayers {
		prefix := fmt.Sprintf("blk.%d.", layer)
		tensor(prefix+"attn_norm", tinyWidth)
		tensor(prefix+"ffn_norm", tinyWidth)
		for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output"} {
			tensor(prefix+name, tinyWidth, tinyWidth)
		}
		tensor(prefix+"ffn_gate", tinyWidth, tinyHidden)
		tensor(prefix+"ffn_up", tinyWidth, tinyHidden)
		tensor(prefix+"ffn_down", tinyHidden, tinyWidth)
	}

	var file ggufWriter
	keys := tinyMetadata()
	file.put([]byte("GGUF"), uint32(3), count, uint64(len(keys)))
	for _, key := range keys {
		file.put(key...)
	}
	file.put(tensors.Bytes())
	file.put(make([]byte, -file.Len()&31), data.Bytes())
	if err := os.WriteFile(path, file.Bytes(), 0o644); err != nil {
		tb.Fatal(err)
	}
}

func tinyMetadata() [][]any {
	const unknown, control, byteToken, normal = 2, 3, 6, 1
	tokens, kinds := []any{"<unk>", "<s>", "</s>"}, []int32{unknown, control, control}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, byteToken)
	}
	for word := range tinyVocab - tinySpecial {
		tokens, kinds = append(tokens, fmt.Sprintf("▁w%d", word)), append(kinds, normal)
	}
	return [][]any{
		{"general.architecture", ggufString, "llama"},
		{"llama.context_length", ggufUint32, uint32(32768)},
		{"llama.embedding_length", ggufUint32, uint32(tinyWidth)},
		{"llama.block_count", ggufUint32, uint32(tinyLayers)},
		{"llama.feed_forward_length", ggufUint32, uint32(tinyHidden)},
		{"llama.attention.head_count", ggufUint32, uint32(4)},
		{"llama.attention.layer_norm_rms_epsilon", ggufFloat32, float32(1e-5)},
		{"tokenizer.ggml.model", ggufString, "llama"},
		append([]any{"tokenizer.ggml.tokens", ggufArray, ggufString, uint64(tinyVocab)}, tokens...),
		{"tokenizer.ggml.scores", ggufArray, ggufFloat32, uint64(tinyVocab), make([]float32, tinyVocab)},
		{"tokenizer.ggml.token_type", ggufArray, ggufInt32, uint64(tinyVocab), kinds},
	}
}
