package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
)

// Write writes a workload as JSON Lines in one of the formats that TensorRT-LLM's clients read.
func Write(ctx context.Context, w io.Writer, format string, from *Workload) (err error) {
	var line, prompt []byte
	for r := range from.Requests {
		if prompt, err = from.AppendPrompt(prompt[:0], r); err != nil {
			return err
		}
		ids := prompt[0] == '['
		switch {
		case format == TRTLLMBench && ids:
			line = fmt.Appendf(line[:0], `{"task_id":%d,"input_ids":%s,"output_tokens":%d}`, r.Index, prompt, r.OutputTokens)
		case format == TRTLLMBench:
			line = fmt.Appendf(line[:0], `{"task_id":%d,"prompt":%s,"output_tokens":%d}`, r.Index, prompt, r.OutputTokens)
		case ids:
			return errors.New("the trtllm_custom format holds text, and these prompts are token ids")
		default:
			line = fmt.Appendf(line[:0], `{"input":{"messages":[{"role":"system","content":""},{"role":"user","content":%s}],`, prompt)
			if r.PromptTokens > 0 {
				line = append(strconv.AppendInt(append(line, `"num_tokens":`...), int64(r.PromptTokens), 10), ',')
			}
			line = fmt.Appendf(line, `"max_tokens":%d}}`, r.OutputTokens)
		}
		if _, err := w.Write(append(line, '\n')); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
	return nil
}
