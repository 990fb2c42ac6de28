package inferencex

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/workload"
	"plateau/internal/yamlfile"
)

// Row is a row of the job matrix, as input to a plan.
type Row struct {
	identity    `yaml:",inline"`
	components  `yaml:",inline"`
	ISL         int     `yaml:"isl"`
	OSL         int     `yaml:"osl"`
	Speculation string  `yaml:"spec-decoding"`
	Prefill     *worker `yaml:"prefill"`
	Decode      *worker `yaml:"decode"`
	Conc        []int   `yaml:"conc"`
	Scenario    string  `yaml:"scenario-type"`
	RunEval     bool    `yaml:"run-eval"`
	EvalOnly    bool    `yaml:"eval-only"`
	Fingerprint string  `yaml:"recipe-fingerprint"`

	// ConfigFile is the value of CONFIG_FILE among the workers' settings.
	ConfigFile string
	File       *yamlfile.File

	configSetting *string
	// planned has the concurrencies that the config was found to have.
	planned map[int]bool
}

// MatrixRows lists the rows of a matrix, which may be a single row, and is nil for any other document.
func MatrixRows(root *yaml.Node) []*yaml.Node {
	rows := yamlfile.Items(root)
	if len(rows) == 0 || cmp.Or(yamlfile.Lookup(rows[0], "runner"), yamlfile.Lookup(rows[0], "exp-name")) == nil ||
		cmp.Or(yamlfile.Lookup(rows[0], "conc"), yamlfile.Lookup(rows[0], "model-prefix")) == nil {
		return nil
	}
	return rows
}

// DecodeRow returns nil, and reports why, for a row that cannot be run.
func DecodeRow(report *yamlfile.Report, node *yaml.Node) *Row {
	before := report.Faults()
	r := &Row{File: report.Open(node), planned: map[int]bool{}}
	r.File.Foreign = true // the rest of a row is for upstream's scripts
	switch r.File.Decode(node, "", r); {
	case report.Faults() > before:
	case yamlfile.IsNull(node):
		report.FaultAt(node, "the row is empty")
	case r.Scenario == replayScenario:
		r.File.Fault(&r.Scenario, "plateau does not replay conversations; leave such rows out with --scenario-type %s", fixedScenario)
	case r.EvalOnly:
		r.File.Fault(&r.EvalOnly, "there is no load to measure, and plateau does not test accuracy")
	case r.Prefill == nil && r.Decode == nil:
		report.FaultAt(node, "a single-node row names no CONFIG_FILE, since a script of its own starts its server: describe it in a spec")
	default:
		r.checkFields()
		r.readSettings()
	}
	if report.Faults() > before {
		return nil
	}
	if r.RunEval {
		r.File.Warn(&r.RunEval, "is unused: plateau does not test accuracy")
	}
	return r
}

func (r *Row) checkFields() {
	for _, text := range []*string{&r.Image, &r.Model, &r.ModelPrefix, &r.Precision, &r.Framework, &r.Runner} {
		if strings.TrimSpace(*text) == "" {
			r.File.Fault(text, "is needed")
		}
	}
	need(r.File, &r.ISL, &r.OSL, &r.Prefill, &r.Decode)
	if !r.File.Given(&r.Disagg) && r.Decode != nil {
		r.Disagg = r.Decode.Count > 0
	}
	spec.OneOf(r.File, &r.Speculation, noSpeculation, mtp, draftModel, offline)
	for _, length := range []*int{&r.ISL, &r.OSL} {
		if r.File.Given(length) {
			spec.Within(r.File, length, 1, workload.MaxTokens)
		}
	}
	if len(r.Conc) == 0 {
		r.File.Fault(&r.Conc, "is needed")
	}
}

func (r *Row) readSettings() {
	for _, w := range []*worker{r.Prefill, r.Decode} {
		for i := 0; w != nil && i < len(w.Settings); i++ {
			switch name, value, _ := strings.Cut(w.Settings[i], "="); {
			case name != "CONFIG_FILE":
				r.File.Warn(&w.Settings[i], "%.60s is unused: it is for upstream's scripts", name)
			case r.ConfigFile != "" && r.ConfigFile != value:
				r.File.Fault(&w.Settings[i], "is a second CONFIG_FILE, after %s", r.ConfigFile)
			default:
				r.ConfigFile, r.configSetting = value, &w.Settings[i]
			}
		}
	}
	if r.ConfigFile == "" {
		r.File.Fault(&r.Prefill, "no CONFIG_FILE among the additional-settings says how to start the workers")
	}
}

// FaultInConfigFile records a fault at the setting that names the config.
func (r *Row) FaultInConfigFile(format string, args ...any) {
	r.File.FaultAt(r.File.NodeOf(r.configSetting), "CONFIG_FILE: "+format, args...)
}

// Hint says what to do about a config that cannot be read, and that nothing helps with a recipe.
func (r *Row) Hint(otherwise string) string {
	if strings.Contains(r.ConfigFile, "recipes/") {
		return "its path is that of an srt-slurm recipe, which plateau does not read"
	}
	return otherwise
}

var nodeNumber = regexp.MustCompile(`_\d+$`)

// SiteNames are the names that the row's site may have, the most particular first: gb300-nv_2 is a node of gb300-nv.
func (r *Row) SiteNames() []string {
	name := strings.TrimPrefix(r.Runner, clusterPrefix)
	return slices.Compact([]string{r.Runner, name, nodeNumber.ReplaceAllString(name, "")})
}

// GPU is the first word of the runner's name, such as gb300.
func (r *Row) GPU() string {
	names := r.SiteNames()
	gpu, _, _ := strings.Cut(names[len(names)-1], "-")
	return gpu
}

var notInSquashName = regexp.MustCompile(`[/:@#]`)

// isImage also holds for the squash file that upstream's launchers import the row's image into.
func (r *Row) isImage(image string) bool {
	flat := notInSquashName.ReplaceAllString(r.Image, "_")
	return notInSquashName.ReplaceAllString(image, "_") == flat || filepath.Base(image) == flat+".sqsh"
}

// Apply makes the row's job of its config, which has been translated into a spec. The site, which may
// be nil, is the one that will be laid over it.
func (r *Row) Apply(document, site *yaml.Node) *yaml.Node {
	if own := yamlfile.Lookup(document, "site", "image"); own == nil || !r.isImage(own.Value) {
		document = yamlfile.With(document, r.File.From(&r.Image, r.Image), "site", "image")
	}
	model := yamlfile.Lookup(document, "model")
	if model == nil || spec.IsPlaceholder(model.Value) || yamlfile.Lookup(site, "model_paths", r.Model) != nil {
		document = yamlfile.With(document, r.File.From(&r.Model, r.Model), "model")
	}
	var loads []*yaml.Node
	for _, load := range yamlfile.Items(yamlfile.Lookup(document, "loads")) {
		if load = r.applyToLoad(load); load != nil {
			loads = append(loads, load)
		}
	}
	if len(loads) > 0 { // otherwise the check will say which concurrencies the config has
		document = yamlfile.With(document, yamlfile.Placed(yamlfile.Value(loads), yamlfile.Lookup(document, "loads")), "loads")
	}
	return yamlfile.Merge(document, yamlfile.Placed(yamlfile.Map("labels", r.labels()), document))
}

// applyToLoad keeps the row's concurrencies, and is nil if the load has none of them.
func (r *Row) applyToLoad(load *yaml.Node) *yaml.Node {
	given := yamlfile.Lookup(load, "concurrency")
	kept := slices.DeleteFunc(slices.Clone(yamlfile.Items(given)), func(item *yaml.Node) bool {
		conc, err := strconv.Atoi(item.Value)
		return err == nil && !slices.Contains(r.Conc, conc)
	})
	if len(kept) == 0 {
		return nil
	}
	load = yamlfile.With(load, yamlfile.Placed(yamlfile.Value(kept), given), "concurrency")
	if mode := yamlfile.Lookup(load, "mode"); r.Speculation == offline && mode != nil && mode.Value == spec.GenOnly {
		// The config's name for the load counts tokens, and would stay the same for another number of steps.
		name := fmt.Sprintf("con%d_isl%d_steps%d", r.Conc[0], r.ISL, r.OSL)
		steps := yamlfile.Map("name", name, "decode_steps", r.File.From(&r.OSL, r.OSL), "rounds", 1, "rule", result.RuleInferenceX)
		load = yamlfile.Merge(yamlfile.Without(load, "osl", "num_prompts"), yamlfile.Placed(steps, load))
	}
	return load
}

func (r *Row) labels() *yaml.Node {
	router := cmp.Or(r.Router, &component{})
	labels := yamlfile.Map(
		labelHardware, r.Runner, labelImage, r.Image, labelModel, r.Model, labelModelPrefix, r.ModelPrefix, labelFramework, r.Framework,
		labelPrecision, r.Precision, labelSpecDecoding, r.Speculation, labelISL, r.ISL, labelOSL, r.OSL, labelDisagg, r.Disagg,
		labelMultinode, true, labelSourceConfig, filepath.Base(r.ConfigFile), labelRouterName, router.Name, labelRouterVersion, router.Version,
		labelTransfer, r.Transfer, labelPrefillHW, r.Prefill.Hardware, labelDecodeHW, r.Decode.Hardware,
	)
	if r.Decode.Count == 0 {
		labels = yamlfile.Merge(labels, yamlfile.Map(labelIdleDecodeDP, r.Decode.AttentionDP))
	}
	if r.File.Given(&r.Prefill.PP) || r.Fingerprint != "" {
		labels = yamlfile.Merge(labels, yamlfile.Map(labelFingerprint, yamlfile.Value(r.Fingerprint), "prefill_"+labelDCP, r.Prefill.DCP, "decode_"+labelDCP, r.Decode.DCP))
	}
	return yamlfile.Placed(labels, r.File.Root)
}
