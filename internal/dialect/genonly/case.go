// Package genonly reads the directories that upstream's gen-only scripts leave, and writes those scripts'
// results: InferenceX's adapter and CSV script, TensorRT-LLM's wide-EP script, and perf-sanity.
package genonly

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"plateau/internal/engine"
	"plateau/internal/engine/trtllm"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/yamlfile"
)

// Case is what scoring needs to know of a run. Whatever nothing tells is zero.
type Case struct {
	// File is the config's path.
	File            string
	Prefill, Decode result.Group
	// Concurrencies are over all decode workers.
	Concurrencies  []int
	ISL, OSL       int
	Model          string
	PerfectRouting bool
	Unpadded       bool
	PerfSanity     bool
}

// ReadCase reads a config of the disaggregated harness or of perf-sanity. The run is over, so it asks
// only for the keys that scoring needs, and not whether the config could be launched.
func ReadCase(path string) (*Case, error) {
	var report yamlfile.Report
	root, err := report.ReadOne(path)
	if err != nil {
		return nil, err
	}
	report.JudgeRepeats(report.FaultAt)
	o := engine.Options{File: report.Open(root), Root: root}
	for _, key := range []string{"worker_config.gen", "benchmark.concurrency_list"} {
		if _, given := o.Find(key); given == nil {
			return nil, fmt.Errorf("%s: has no %s: want the config that upstream's harness ran", report.Where(root), key)
		}
	}
	worker := func(key string) engine.Options {
		return engine.Options{File: o.File, Root: yamlfile.Lookup(root, "worker_config", key)}
	}
	named := engine.Read[string](o, "metadata.model_name")
	c := &Case{
		File: path, Prefill: trtllm.Describe(worker("ctx")), Decode: trtllm.Describe(worker("gen")), Unpadded: trtllm.Unpadded(worker("gen")),
		ISL: o.Count(1, "benchmark.input_length"), OSL: o.Count(1, "benchmark.output_length"), PerfSanity: named != "",
		Model: cmp.Or(named, engine.Read[string](o, "environment.model_path")),
	}
	c.Prefill.Count, c.Decode.Count = o.Count(0, "hardware.num_ctx_servers"), max(o.Count(1, "hardware.num_gen_servers"), 1)
	for _, key := range []string{"environment.worker_env_var", "environment.gen_worker_env_var"} {
		for word := range strings.FieldsSeq(engine.Read[string](o, key)) {
			if value, is := strings.CutPrefix(strings.NewReplacer(`"`, "", "'", "").Replace(word), trtllm.PerfectRoutingVariable+"="); is {
				c.PerfectRouting = value == "1"
			}
		}
	}
	c.readConcurrencies(o, yamlfile.Lookup(root, "benchmark", "concurrency_list"))
	return c, report.Err()
}

func (c *Case) readConcurrencies(o engine.Options, list *yaml.Node) {
	text := strings.Join(engine.Read[[]string](o, "benchmark.concurrency_list"), " ")
	for word := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		n, err := strconv.Atoi(word)
		if err != nil || n < 1 || n > spec.MaxConcurrency {
			c.Concurrencies = nil
			break
		}
		if !c.PerfSanity { // the harness's list is for each gen server
			n *= c.Decode.Count
		}
		c.Concurrencies = append(c.Concurrencies, n)
	}
	if len(c.Concurrencies) == 0 {
		o.File.FaultAt(list, "benchmark.concurrency_list: want whole numbers from 1 to %d, such as '4 8', found %q", spec.MaxConcurrency, text)
	} else if c.PerfSanity {
		c.Concurrencies = c.Concurrencies[:1]
	}
}

var (
	parallelName    = regexp.MustCompile(`(?:^|[^a-z])(tep|dep)([1-9]\d{0,4})(?:\D|$)`)
	serversName     = regexp.MustCompile(`ctx(\d{1,5})_gen(\d{1,5})`)
	concurrencyName = regexp.MustCompile(`(?:^|_)conc(?:urrency)?(\d{1,7})(?:_|$)`)
	slotsName       = regexp.MustCompile(`eplb(\d{1,6})`)
	depthName       = regexp.MustCompile(`_mtp(\d{1,3})`)
)

// numberIn is a pattern's group, or zero.
func numberIn(name string, pattern *regexp.Regexp, group int) int {
	match := pattern.FindStringSubmatch(name)
	if match == nil {
		return 0
	}
	n, _ := strconv.Atoi(match[group]) // it is a few digits
	return n
}

// caseByName reads a run directory's own name, and never its parents'.
func caseByName(dir string) *Case {
	name := strings.ToLower(baseName(dir))
	c := &Case{}
	c.Prefill.Count, c.Decode.Count = numberIn(name, serversName, 1), numberIn(name, serversName, 2)
	if match := parallelName.FindStringSubmatch(name); match != nil {
		tp := numberIn(name, parallelName, 2)
		c.Decode = result.Group{
			Count: c.Decode.Count, GPUs: tp, TP: tp, PP: 1, CP: 1, EP: tp, AttentionDP: match[1] == "dep",
			MTP: numberIn(name, depthName, 1), EPLBSlots: numberIn(name, slotsName, 1),
		}
	}
	if n := numberIn(name, concurrencyName, 1); n > 0 {
		c.Concurrencies = []int{n * max(c.Decode.Count, 1)}
	}
	return c
}

func baseName(dir string) string {
	absolute, _ := filepath.Abs(dir) // fails only without a working directory
	return filepath.Base(absolute)
}

// caseOfRun reads what the harness wrote into a run directory at submission, and else the directory's name.
func caseOfRun(dir string) (*Case, error) {
	c := caseByName(dir)
	var report yamlfile.Report
	for _, role := range []struct {
		file  string
		group *result.Group
	}{{"ctx_config.yaml", &c.Prefill}, {"gen_config.yaml", &c.Decode}} {
		path, named := filepath.Join(dir, role.file), *role.group
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		root, err := report.ReadOne(path)
		if err != nil {
			return nil, err
		}
		o := engine.Options{File: report.Open(root), Root: root}
		*role.group = trtllm.Describe(o)
		role.group.Count, role.group.EPLBSlots = named.Count, cmp.Or(role.group.EPLBSlots, named.EPLBSlots)
		if role.group == &c.Decode {
			c.File, c.Unpadded = path, trtllm.Unpadded(o)
		}
	}
	if root, err := new(yamlfile.Report).ReadOne(filepath.Join(dir, "server_config_base.yaml")); err == nil { // only the harness writes one
		o := engine.Options{File: report.Open(root), Root: root}
		c.Prefill.Count, c.Decode.Count = o.Count(0, "context_servers.num_instances"), o.Count(0, "generation_servers.num_instances")
	}
	variables, _ := os.ReadFile(filepath.Join(dir, "env_vars.json")) // likewise
	c.PerfectRouting = slices.ContainsFunc([]string{"worker_env_var.", "gen_worker_env_var."}, func(group string) bool {
		return gjson.GetBytes(variables, group+trtllm.PerfectRoutingVariable).String() == "1"
	})
	return c, report.Err()
}

// shapeName is a decode worker's part of a run's name, such as dep16_mtp3.
func shapeName(g result.Group) string { return fmt.Sprintf("%s%d_mtp%d", parallelism(g), g.TP, g.MTP) }

func parallelism(g result.Group) string {
	if g.AttentionDP {
		return "dep"
	}
	return "tep"
}

// deployment leaves out a role whose size is not known.
func (c *Case) deployment(decodeWorkers int) *result.Deployment {
	if c.Decode.GPUs == 0 {
		return nil
	}
	d, prefill, decode := &result.Deployment{PerfectRouting: c.PerfectRouting}, c.Prefill, c.Decode
	prefill.Role, decode.Role, decode.Count = spec.Prefill, spec.Decode, decodeWorkers
	if prefill.Count > 0 && prefill.GPUs > 0 {
		d.Groups = append(d.Groups, prefill)
	}
	d.Groups, d.GPUs = append(d.Groups, decode), prefill.Count*prefill.GPUs+decode.Count*decode.GPUs
	return d
}
