// Package llamacpp starts llama.cpp's llama-server.
package llamacpp

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/engine"
	"plateau/internal/spec"
	"plateau/internal/workload"
	"plateau/internal/yamlfile"
)

// slotMargin is room in a slot for special tokens and a chat template.
const slotMargin = 256

// Plan turns options into flags. Unless they say otherwise, it gives the server a slot for each
// stream and a context that holds the longest request, since one that does not fit is cut short
// with no error.
func Plan(s *spec.Spec) engine.Server {
	w := &s.Workers.Server
	argv := append(engine.Executable(w, "llama-server"), modelFlag(s), engine.Model,
		"--alias", cmp.Or(s.ServedModelName, s.Model), "--host", engine.Host, "--port", engine.Port, "--metrics")
	if w.Options != nil && w.Options.Kind != yaml.MappingNode {
		s.File.Fault(&w.Options, "want llama-server's flags as keys with values, such as {threads: 8}")
	}
	for key, value := range yamlfile.Pairs(w.Options) {
		argv = append(argv, flag(s, key, value)...)
	}

	slots, longest := needs(s.Loads)
	if given := option(w, "parallel", "np"); given != nil {
		slots, _ = strconv.Atoi(given.Value) // llama-server judges its own flags
	} else if slots > 0 {
		slots = min(slots, maxSlots)
		argv = append(argv, "--parallel", strconv.Itoa(slots))
	}
	if given := option(w, "ctx_size", "c"); given == nil && slots > 0 && longest > 0 {
		argv = append(argv, "--ctx-size", strconv.Itoa(slots*(longest+slotMargin)))
	} else if given != nil && slots > 0 && option(w, "kv_unified", "kvu") == nil {
		// llama.cpp divides the context among the slots, and rounds each share up to 256.
		if size, _ := strconv.Atoi(given.Value); size > 0 && (size/slots+255)/256*256 < longest {
			s.File.FaultAt(given, "a context of %d leaves each of %d slots too little for requests of %d tokens: make it %d, or leave it out",
				size, slots, longest, slots*(longest+slotMargin))
		}
	}
	return engine.Server{Argv: argv, Health: "/health", OwnTokenizer: true}
}

// maxSlots is llama.cpp's LLAMA_MAX_SEQ.
const maxSlots = 256

func modelFlag(s *spec.Spec) string {
	if filepath.IsAbs(s.Model) || strings.HasSuffix(strings.ToLower(s.Model), ".gguf") || strings.Count(s.Model, "/") != 1 {
		if _, err := os.Stat(s.Model); err != nil && s.Model != "" {
			s.File.Fault(&s.Model, "there is no file %q; llama.cpp takes a GGUF file, or a Hub name such as ggml-org/gemma-3-1b-it-GGUF", s.Model)
		}
		return "--model"
	}
	return "--hf-repo"
}

// shortFlags are the one-dash spellings in common use that are longer than two letters.
var shortFlags = []string{"ngl", "ctk", "ctv", "kvu", "dev", "cram"}

// flag spells an option: true is the flag alone, false its --no- form, and a list gives several values.
func flag(s *spec.Spec, key, value *yaml.Node) []string {
	name := strings.ReplaceAll(key.Value, "_", "-")
	bare := strings.TrimLeft(name, "-")
	if slices.Contains([]string{"host", "port", "model", "m", "alias", "a"}, bare) {
		s.File.FaultAt(key, "%s is set by plateau: use model, served_model_name or workers.server.port", key.Value)
	}
	if name == bare && (len(bare) <= 2 || slices.Contains(shortFlags, bare)) {
		name = "-" + bare
	} else if name == bare {
		name = "--" + bare
	}
	switch isBool := value.ShortTag() == "!!bool"; {
	case yamlfile.IsNull(value), isBool && strings.EqualFold(value.Value, "true"):
		return []string{name}
	case isBool:
		return []string{"--no-" + bare}
	case value.Kind == yaml.ScalarNode:
		return []string{name, value.Value}
	}
	var values []string
	s.File.Decode(value, "workers.server.options."+key.Value, &values)
	return append([]string{name}, values...)
}

func option(w *spec.Worker, spellings ...string) *yaml.Node {
	for key, value := range yamlfile.Pairs(w.Options) {
		if slices.ContainsFunc(spellings, func(name string) bool { return yamlfile.SameKey(name, strings.TrimLeft(key.Value, "-")) }) {
			return value
		}
	}
	return nil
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
