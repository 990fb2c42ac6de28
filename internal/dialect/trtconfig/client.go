package trtconfig

import (
	"fmt"
	"path/filepath"
	"regexp"

	"go.yaml.in/yaml/v4"

	"plateau/internal/dialect/benchserving"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/workload"
	"plateau/internal/yamlfile"
)

// clientKind holds the keys that both kinds of file spell alike.
type clientKind struct {
	Streaming   bool   `yaml:"streaming"`
	DatasetFile string `yaml:"dataset_file"`
	// SemiAnalysis chooses InferenceX's client, for which the range ratio means the opposite.
	SemiAnalysis bool   `yaml:"use_nv_sa_benchmark"`
	Replayer     string `yaml:"benchmark_client"`
	OnlyAccuracy bool   `yaml:"only_run_accuracy"`
}

// load is one client run, by pointers to where the file says each thing.
type load struct {
	*clientKind
	name, mode          string
	concurrency, rounds *yaml.Node
	isl, osl            *int
	ratio               *float64
	warmup              int
	chat, template      bool
	// harness is set for the Slurm harness, which needs its dataset and is scored on exact batches.
	harness, trace bool
}

const defaultLength = 1024

// generatedName is that of the dataset which InferenceX's fork makes inside its job.
var generatedName = regexp.MustCompile(`^DeepSeek-V4-\d+-\d+-(\d+)-ratio-1_for_serve\.json$`)

func (l *load) label(concurrency, rounds int) string {
	osl := *l.osl
	if l.mode == spec.CtxOnly {
		osl = 1
	}
	return fmt.Sprintf("con%d_iter%d_isl%d_osl%d", concurrency, rounds, *l.isl, osl)
}

// usesFile reports whether the prompts come from the dataset. In perf-sanity, a placeholder means random ones.
func (l *load) usesFile() bool {
	named := l.DatasetFile != "" && !spec.IsPlaceholder(l.DatasetFile)
	return l.trace || l.mode != spec.CtxOnly && !l.SemiAnalysis && l.Replayer == "" && (named || l.harness)
}

func (t *translator) load(l *load) *yaml.Node {
	if spec.OneOf(t, &l.Replayer, "agentx"); l.Replayer != "" {
		t.cannot(&l.Replayer, "the agentx client replays conversations, which plateau does not do")
	}
	spec.Within(t, l.isl, 1, workload.MaxTokens)
	spec.Within(t, l.osl, 1, workload.MaxTokens)
	node := yamlfile.Map(
		"name", spec.SafeName(l.name), "mode", l.mode, "concurrency", l.concurrency, "rounds", l.rounds, "warmup", l.warmup,
		"nominal", yamlfile.Map("isl", t.From(l.isl, min(max(*l.isl, 1), workload.MaxTokens)), "osl", t.From(l.osl, min(max(*l.osl, 1), workload.MaxTokens))),
	)
	set := func(wanted bool, key string, value any) {
		if wanted {
			node = yamlfile.With(node, yamlfile.Value(value), key)
		}
	}
	set(!l.Streaming && !l.SemiAnalysis, "stream", false)
	set(l.OnlyAccuracy, "unsent", true)
	set(l.chat, "api", spec.Chat)
	set(l.chat && !l.SemiAnalysis, "content_parts", true)
	set(l.template, "chat_template", true)
	perfSanity := !l.harness && (l.mode == spec.GenOnly || l.mode == spec.GenOnlyNoContext)
	set(perfSanity, "exact_batch", false)
	set(perfSanity, "rule", result.RulePerfSanity)
	if l.usesFile() {
		return yamlfile.Merge(node, t.fromFile(l))
	}
	t.needsTokenizer = true
	set(l.SemiAnalysis, "prompts", spec.AsText)
	set(true, "special_tokens_on_top", true)
	set(true, "isl", t.From(l.isl, t.lengths(l, *l.isl)))
	set(true, "osl", t.From(l.osl, t.lengths(l, *l.osl)))
	return node
}

func (t *translator) lengths(l *load, nominal int) string {
	lengths, hint := benchserving.SpreadAround, "from 0 to below 1, the spread around the length"
	if l.SemiAnalysis {
		lengths, hint = benchserving.FloorAsShare, "from 0 to 1 with use_nv_sa_benchmark, the shortest length as a share of the longest"
	}
	nominal = min(max(nominal, 1), workload.MaxTokens/2)
	length, inRange := lengths(nominal, *l.ratio)
	if !inRange {
		t.Fault(l.ratio, "must be %s", hint)
		length = spec.Fixed(nominal)
	} else if l.SemiAnalysis && *l.ratio == 0 {
		t.Warn(l.ratio, "is 0, which with use_nv_sa_benchmark means lengths from 1 up; 1 means a fixed length")
	}
	return workload.Range(length).String()
}

func (t *translator) fromFile(l *load) *yaml.Node {
	path := l.DatasetFile
	if l.harness && filepath.IsAbs(path) {
		path = filepath.Base(path) // its folder becomes the site's, so that a site file can move it
	}
	if path == "" {
		t.Fault(&l.DatasetFile, "is needed: the harness's client takes its prompts from it")
		path = "<dataset_file>"
	}
	source := yamlfile.Map("dataset", workload.TRTLLMCustom, "dataset_path", t.From(&l.DatasetFile, path))
	if l.trace {
		return yamlfile.Merge(source, yamlfile.Map("dataset", workload.Mooncake, "arrivals", spec.AtOnce))
	}
	if rows := generatedName.FindStringSubmatch(filepath.Base(path)); rows != nil && l.harness {
		generate := yamlfile.Map("rows", yamlfile.Plain(rows[1]), "chat_template", string(workload.DeepSeekV4MaxTemplate))
		return yamlfile.With(source, generate, "generate")
	}
	return source
}
