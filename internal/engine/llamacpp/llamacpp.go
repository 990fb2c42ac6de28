// Package llamacpp starts llama.cpp's llama-server.
package llamacpp

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/engine"
	"plateau/internal/spec"
	"plateau/internal/workload"
)

const (
	// slotMargin is room in a slot for special tokens and a chat template.
	slotMargin = 256
	// maxSlots is llama.cpp's LLAMA_MAX_SEQ.
	maxSlots = 256
)

// Engine turns options into flags. Unless they say otherwise, it gives the server a slot for each
// stream and a context that holds the longest request, since one that does not fit is cut short
// with no error.
var Engine = engine.Engine{Shape: shape, Worker: worker, OneNode: true, OwnTokenizer: true}

var speller = engine.Speller{
	Ours: []string{"host", "port", "model", "m", "alias", "a"}, Negates: true,
	Plain: []string{"mlock", "swa-full", "cpu-moe", "check-tensors", "backend-sampling", "verbose", "offline", "special"},
	Short: func(name string) bool {
		return len(name) <= 2 || slices.Contains([]string{"ngl", "ctk", "ctv", "kvu", "dev", "cram"}, name)
	},
}

func shape(s *spec.Spec, w *spec.Worker) engine.Shape {
	engine.RefuseKeys(s, &w.CP, &w.EP, &w.AttentionDP, &w.MTP, &w.EPLBSlots, &w.Nsys)
	return engine.Shape{GPUs: max(w.TP, 1) * max(w.PP, 1), DataRanks: 1}
}

func worker(w *engine.Instance) []engine.Process {
	s, options := w.Spec, engine.Options{File: w.Spec.File, Root: w.Options}
	args := append([]string{
		modelFlag(s), s.Model, "--alias", cmp.Or(s.ServedModelName, s.Model), "--host", w.Host(), "--port", engine.Port(w.Port), "--metrics",
	}, speller.Flags(options)...)

	slots, longest := needs(s.Loads)
	if _, given := options.Find("parallel", "np"); given != nil {
		slots, _ = strconv.Atoi(given.Value) // llama-server judges its own flags
	} else if slots = min(slots, maxSlots); slots > 0 {
		args = append(args, "--parallel", strconv.Itoa(slots))
	}
	if _, given := options.Find("ctx_size", "c"); given == nil && slots > 0 && longest > 0 {
		args = append(args, "--ctx-size", strconv.Itoa(slots*(longest+slotMargin)))
	} else if given != nil && slots > 0 && !engine.Read[bool](options, "kv_unified", "kvu") {
		// llama.cpp divides the context among the slots, and rounds each share up to 256.
		if size, _ := strconv.Atoi(given.Value); size > 0 && (size/slots+255)/256*256 < longest {
			s.File.FaultAt(given, "a context of %d leaves each of %d slots too little for requests of %d tokens: make it %d, or leave it out",
				size, slots, longest, slots*(longest+slotMargin))
		}
	}
	return []engine.Process{w.Serving([]string{"llama-server"}, args...)}
}

func modelFlag(s *spec.Spec) string {
	if filepath.IsAbs(s.Model) || strings.HasSuffix(strings.ToLower(s.Model), ".gguf") || strings.Count(s.Model, "/") != 1 {
		if _, err := os.Stat(s.Model); err != nil {
			s.Need(&s.Model, "there is no file %q; llama.cpp takes a GGUF file, or a Hub name such as ggml-org/gemma-3-1b-it-GGUF", s.Model)
		}
		return "--model"
	}
	return "--hf-repo"
}

// needs finds the highest concurrency and the longest request, each zero where the loads leave it open.
func needs(loads []spec.Load) (slots, longest int) {
	known := true
	for _, l := range loads {
		slots = slices.Max(append([]int{slots}, l.Concurrency...))
		switch {
		case l.ISL.Max > 0:
			longest = max(longest, l.PrefixLen+l.ISL.Max+l.OSL.Max)
		case l.Dataset == workload.ShareGPT:
			longest = max(longest, workload.ShareGPTMaxSequence)
		default:
			known = false
		}
	}
	if !known {
		return slots, 0
	}
	return slots, longest
}
