// Package trtconfig translates TensorRT-LLM's benchmark configs into specs: perf-sanity's aggregated
// and disaggregated files, and those of the disaggregated Slurm harness and of InferenceX's fork of it.
// Every key is honoured, passed to the engine, or reported as unused.
package trtconfig

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"go.yaml.in/yaml/v4"

	"plateau/internal/spec"
	"plateau/internal/suggest"
	"plateau/internal/yamlfile"
)

const disaggregatedKey, aggregatedKey = "worker_config", "server_configs"

// Recognizes tells such a config by its content, even one in which the telling key has a slip.
func Recognizes(root *yaml.Node) bool {
	return hasKeyLike(root, disaggregatedKey) || hasKeyLike(root, aggregatedKey)
}

func hasKeyLike(root *yaml.Node, name string) bool {
	for key := range yamlfile.Pairs(root) {
		if suggest.Slip(key.Value, []string{name}) != "" {
			return true
		}
	}
	return false
}

// translator holds one config while it is translated.
type translator struct {
	*yamlfile.File
	path string
	// The rest is gathered for the spec at hand.
	cannotRun      []*yaml.Node
	needsTokenizer bool
	repo           string
}

// Translate returns a spec for each server that a case selects, or for the file's default jobs if the
// case is nil. Each value keeps its line, so that later checks point into the original.
func Translate(report *yamlfile.Report, root *yaml.Node, c *Case) (specs []*yaml.Node) {
	report.JudgeRepeats(report.WarnAt)
	t := &translator{File: report.Open(root), path: report.PathOf(root)}
	t.Foreign = true
	before := report.Faults()
	if hasKeyLike(root, disaggregatedKey) {
		specs = t.disaggregated(c)
	} else {
		specs = t.aggregated(c)
	}
	if slices.Sort(t.Unused); len(t.Unused) > 0 {
		report.WarnAt(root, "unused: %s", strings.Join(slices.Compact(t.Unused), ", "))
	}
	if report.Faults() > before && !t.complete(specs) {
		return nil
	}
	return specs
}

// complete reports whether specs have enough in them for their own checks to mean something.
func (t *translator) complete(specs []*yaml.Node) bool {
	return !slices.ContainsFunc(specs, func(s *yaml.Node) bool {
		return yamlfile.Lookup(s, "model") == nil || len(yamlfile.Items(yamlfile.Lookup(s, "loads"))) == 0
	})
}

// given is a node for a field's value, or nil if the file does not have it.
func given[T any](t *translator, field *T) *yaml.Node {
	if !t.Given(field) {
		return nil
	}
	return t.From(field, *field)
}

// required is like given, but its absence is a fault.
func required[T any](t *translator, field *T) *yaml.Node {
	node := given(t, field)
	if node == nil {
		t.Fault(field, "is needed")
	}
	return node
}

// finish completes a spec with what was gathered for it.
func (t *translator) finish(at *yaml.Node, name string, model, site, workers *yaml.Node, loads []*yaml.Node, more ...any) *yaml.Node {
	tokenizer := ""
	if t.needsTokenizer {
		tokenizer = spec.ModelTokenizer
	}
	if t.repo != "" {
		site = yamlfile.With(site, yamlfile.Value(t.repo), "repo")
	}
	s := yamlfile.Merge(yamlfile.Merge(yamlfile.Map("name", name, "engine", "trtllm"), model), yamlfile.Map(append(more,
		"tokenizer", tokenizer, "site", site, "workers", workers, "loads", loads)...))
	if len(t.cannotRun) > 0 {
		s = yamlfile.With(s, yamlfile.Placed(yamlfile.Value(t.cannotRun), t.cannotRun[0]), "cannot_run")
	}
	t.cannotRun, t.needsTokenizer, t.repo = nil, false, ""
	return yamlfile.Placed(s, at)
}

func (t *translator) cannot(field any, why string) {
	t.cannotRun = append(t.cannotRun, t.From(field, t.Describe(field, "%s", why)))
}

// metadata is a perf-sanity file's.
type metadata struct {
	ModelName    string `yaml:"model_name"`
	ModelDirName string `yaml:"model_dir_name"`
}

// modelDirs are where perf-sanity keeps the models whose folder is not named in their configs. A site
// file's model_paths adds to them.
var modelDirs = map[string]string{
	"deepseek_r1_0528_fp4_v2": "DeepSeek-R1/DeepSeek-R1-0528-FP4-v2", "deepseek_r1_0528_fp4": "DeepSeek-R1/DeepSeek-R1-0528-FP4",
	"deepseek_r1_0528_fp8": "DeepSeek-R1/DeepSeek-R1-0528", "deepseek_v32_fp4": "DeepSeek-V3.2-Exp-FP4-v2",
	"deepseek_v4_pro_fp4": "DeepSeek-V4-Pro", "deepseek_v3_lite_fp8": "DeepSeek-V3-Lite/fp8",
	"gpt_oss_120b_fp4": "gpt_oss/gpt-oss-120b", "gpt_oss_20b_fp4": "gpt_oss/gpt-oss-20b", "glm_5_nvfp4": "GLM-5-NVFP4",
	"qwen3_235b_a22b_fp4": "Qwen3/saved_models_Qwen3-235B-A22B_nvfp4_hf", "qwen3_235b_a22b_fp8": "Qwen3/saved_models_Qwen3-235B-A22B_fp8_hf",
	"qwen3_32b_fp8": "Qwen3/Qwen3-32B-FP8", "k2_thinking_fp4": "Kimi-K2-Thinking-NVFP4", "k25_thinking_fp4": "Kimi-K2.5-NVFP4",
	"llama_v3.1_8b_instruct": "llama-3.1-model/Llama-3.1-8B-Instruct", "llama_v3.1_8b_instruct_fp8": "llama-3.1-model/Llama-3.1-8B-Instruct-FP8",
}

func (t *translator) namedModel(name *string, m *metadata) *yaml.Node {
	dir := ""
	if *name == m.ModelName {
		dir = m.ModelDirName
	}
	if strings.Contains(*name, "/") { // a Hub name or a path stands for itself
		return yamlfile.Map("model", required(t, name))
	}
	return yamlfile.Map("model", required(t, name), "model_dir", cmp.Or(modelDirs[*name], dir, *name))
}

// entry is the harness's own part of a server or a worker. The rest is the engine's options.
type entry struct {
	Name      string   `yaml:"name"`
	ModelName string   `yaml:"model_name"`
	Backend   string   `yaml:"backend"`
	BasePath  string   `yaml:"extra_llm_api_config_path"`
	Env       string   `yaml:"server_env_var"`
	Clients   []client `yaml:"client_configs"`

	options *yaml.Node
}

var (
	entryKeys = []string{"name", "model_name", "backend", "extra_llm_api_config_path", "server_env_var", "client_configs"}
	// recordKeys only label upstream's records.
	recordKeys = []string{"gpus", "gpus_per_node", "match_mode", "mode", "concurrency", "disagg_run_type"}
)

func (t *translator) readEntry(node *yaml.Node, key string) *entry {
	e, own := &entry{options: yamlfile.Without(node, slices.Concat(entryKeys, recordKeys)...)}, node
	for name := range yamlfile.Pairs(e.options) {
		own = yamlfile.Without(own, name.Value)
		t.RefuseSlip(node, name, entryKeys[1:])
	}
	t.Decode(own, key, e)
	return e
}

// worker is an entry as a group of a spec. In perf-sanity, two options and the base file are relative
// to folders of the site.
func (t *translator) worker(e *entry, perfSanity bool, more ...any) *yaml.Node {
	options, base := e.options, e.BasePath
	for folder, keys := range map[string][]string{
		spec.ModelsFolder: {"speculative_config", "speculative_model"}, spec.RepoFolder: {"moe_config", "load_balancer"},
	} {
		if path := yamlfile.Lookup(options, keys...); perfSanity && !yamlfile.IsNull(path) && path.Kind == yaml.ScalarNode {
			options = yamlfile.With(options, yamlfile.Placed(yamlfile.Value(t.under(folder, path.Value)), path), keys...)
		}
	}
	var args *yaml.Node
	if perfSanity || e.Backend != "" {
		args = yamlfile.Value([]string{"--backend", cmp.Or(e.Backend, "pytorch")})
	}
	return yamlfile.Map(append(more, "args", args, "options_file", t.From(&e.BasePath, t.under(spec.RepoFolder, base)), "options", options)...)
}

// under puts a relative path in a folder. It finds the repository if the config lies inside it.
func (t *translator) under(folder, path string) string {
	if path == "" || filepath.IsAbs(path) || spec.IsPlaceholder(path) {
		return path
	}
	for dir, _ := filepath.Abs(t.path); folder == spec.RepoFolder && dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		if _, err := os.Stat(filepath.Join(dir, path)); err == nil {
			t.repo = dir
			break
		}
	}
	return folder + "/" + path
}

// scriptVariables mean something only to upstream's start scripts.
var scriptVariables = map[string]string{"TRTLLM_PATH_PREPEND": "PLATEAU_PATH_PREPEND", "TRTLLM_PYTHONPATH_PREPEND": "PLATEAU_PYTHONPATH_PREPEND"}

// environment reads strings of KEY=VALUE words, the later winning. Quotes act as they do in the shell
// scripts that upstream pastes them into, but nothing is expanded.
func (t *translator) environment(fields ...*string) *yaml.Node {
	env := yamlfile.Map()
	for _, field := range fields {
		for _, word := range t.words(field) {
			if name, value, found := strings.Cut(word, "="); found && name != "" {
				env = yamlfile.With(env, yamlfile.Placed(yamlfile.Value(value), t.NodeOf(field)), cmp.Or(scriptVariables[name], name))
			} else {
				t.Warn(field, "%q is not KEY=VALUE, and is left out", word)
			}
		}
	}
	return env
}

func (t *translator) words(field *string) []string {
	words, err := shellquote.Split(*field)
	if err != nil {
		t.Fault(field, "%v", err)
	}
	return words
}
