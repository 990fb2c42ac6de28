package moecomm

import (
	"bytes"
	"fmt"
	"strings"

	"plateau/internal/a2a"
	"plateau/internal/result"
)

// ScriptArgs is the script's command line for one backend. Its source tells what its revision calls a flag.
func (f *Flags) ScriptArgs(s *a2a.Settings, source []byte, backend, outputFile string) (args []string) {
	add := func(name string, value any) { args = append(args, "--"+name, fmt.Sprint(value)) }
	first, last := f.bounds()
	add("backend", backend)
	add("ep_size", s.Ranks)
	add("profile", s.Profile)
	add("minbatch", first)
	add("maxbatch", last)
	add("output_file", outputFile)
	if f.set.Changed("quant") {
		add("quant", s.Quant)
	}
	for _, name := range []string{"hidden_size", "top_k", "num_experts", "stepbatch", "stepfactor", "iters", "warmup", "max_num_tokens_per_rank", "random_seed"} {
		if flag := f.set.Lookup(name); flag.Changed {
			add(name, flag.Value)
		}
	}
	args = append(args, "--iter_stats") // it costs nothing, and the report can still show means alone
	for _, name := range []string{"perfect_router", "kernel_breakdown", "no_cuda_graph", "pdl", "verify", fp8Flag} {
		if f.set.Lookup(name).Value.String() != "true" {
			continue
		}
		if name == fp8Flag && !bytes.Contains(source, []byte("--"+fp8Flag)) {
			name = newerFP8Flag
		}
		args = append(args, "--"+name)
	}
	return args
}

// Transcript follows what the script prints. The script writes its report only at the end, so this is how a
// result survives a crash at a later size.
type Transcript struct {
	Metadata Metadata
	object   []string
}

// Line takes the next line, which may end a result or tell of a skip.
func (t *Transcript) Line(line string) (point *result.Point, skip string) {
	line = strings.TrimRight(line, "\r\n")
	switch {
	case strings.HasPrefix(line, "[bench_moe_comm] Skipping"):
		return nil, strings.TrimPrefix(line, "[bench_moe_comm] ")
	case line == "{":
		t.object = []string{line}
	case line == "}" && t.object != nil:
		text := strings.Join(t.object, "") + line
		t.object = nil
		if point, err := readEntry(text, &t.Metadata); err == nil {
			return &point, ""
		}
	case t.object != nil && strings.HasPrefix(line, "  "):
		t.object = append(t.object, line)
	}
	return nil, ""
}
