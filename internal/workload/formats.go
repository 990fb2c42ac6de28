package workload

import (
	"errors"
	"math"
	"unsafe"

	"github.com/tidwall/gjson"
)

// borrow lets gjson read bytes without copying them. Nothing may keep a string that comes of it
// once the bytes are reused.
func borrow(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// readConversation takes a ShareGPT entry: the first turn is the prompt and the second the answer.
func readConversation(object gjson.Result) (r row, err error) {
	turns := object.Get("conversations")
	if !turns.IsArray() {
		return r, errors.New("conversations is missing: is this a ShareGPT file?")
	}
	prompt, answer := turns.Get("0.value"), turns.Get("1.value")
	if !isText(prompt) || answer.Type != gjson.String {
		return r, errSkipRow
	}
	return row{prompt: spanOf(prompt), answer: spanOf(answer)}, nil
}

// readCustomRow takes a trtllm_custom row, whose first message is a system prompt that is not sent.
func readCustomRow(object gjson.Result) (r row, err error) {
	prompt := object.Get("input.messages.1.content")
	if !isText(prompt) {
		return r, errors.New("the prompt, input.messages[1].content, is missing or empty: is this a trtllm_custom file?")
	}
	r.prompt = spanOf(prompt)
	r.output, err = length(object, "input.max_tokens")
	return r, err
}

// readBenchRow takes a trtllm-bench row, which has its prompt as ids, as text, or as both.
func readBenchRow(object gjson.Result) (r row, err error) {
	ids := object.Get("input_ids")
	if ids.Type == gjson.Null {
		ids = object.Get("logits")
	}
	if ids.Type != gjson.Null {
		if err := wholeNumbers(ids, "input_ids", func(uint64) { r.input++ }); err != nil {
			return r, err
		}
	}
	switch prompt := object.Get("prompt"); {
	case r.input > 0:
		r.prompt, r.ids = spanOf(ids), true
	case isText(prompt):
		r.prompt = spanOf(prompt)
	default:
		return r, errors.New("neither prompt nor input_ids is given: is this a trtllm-bench file?")
	}
	if object.Get("output_tokens").Exists() { // a load's own output length can stand in
		r.output, err = length(object, "output_tokens")
	}
	return r, err
}

// readTraceRow takes a row of a Mooncake trace. Its time is NaN if it has none.
func readTraceRow(object gjson.Result) (r row, err error) {
	if r.input, err = length(object, "input_length"); err != nil {
		return r, err
	}
	if r.output, err = length(object, "output_length"); err != nil {
		return r, err
	}
	switch timestamp := object.Get("timestamp"); {
	case timestamp.Type == gjson.Null:
		r.timestampMs = math.NaN()
	case timestamp.Type != gjson.Number || timestamp.Num < 0 || timestamp.Num > 1e15:
		return r, errors.New("timestamp must be a number of milliseconds from 0 up, not " + timestamp.Raw)
	default:
		r.timestampMs = timestamp.Num
	}
	if ids := object.Get("hash_ids"); ids.Type != gjson.Null {
		err = wholeNumbers(ids, "hash_ids", func(id uint64) { r.blocks = append(r.blocks, id) })
	}
	return r, err
}
