package trtconfig

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/spec"
	"plateau/internal/yamlfile"
)

// disaggregatedFile is the schema that perf-sanity and the harness share. A file with a model_name in
// its metadata is perf-sanity's.
type disaggregatedFile struct {
	Metadata metadata `yaml:"metadata"`
	Slurm    struct {
		Partition string `yaml:"partition"`
		Account   string `yaml:"account"`
		JobTime   string `yaml:"job_time"`
		JobName   string `yaml:"job_name"`
		ExtraArgs string `yaml:"extra_args"`
		Segment   *bool  `yaml:"set_segment"`
		NUMABind  bool   `yaml:"numa_bind"`
		NUMALocal bool   `yaml:"numa_local"`
		Timeout   int    `yaml:"timeout"`
	} `yaml:"slurm"`
	Benchmark benchmark `yaml:"benchmark"`
	Hardware  struct {
		GPUsPerNode int  `yaml:"gpus_per_node"`
		CtxServers  int  `yaml:"num_ctx_servers"`
		GenServers  int  `yaml:"num_gen_servers"`
		Compact     bool `yaml:"compact_packing"`
	} `yaml:"hardware"`
	Environment struct {
		Image         string `yaml:"container_image"`
		Mounts        string `yaml:"container_mount"`
		ModelPath     string `yaml:"model_path"`
		Workers       string `yaml:"worker_env_var"`
		Ctx           string `yaml:"ctx_worker_env_var"`
		Gen           string `yaml:"gen_worker_env_var"`
		Router        string `yaml:"server_env_var"`
		HealthTimeout int    `yaml:"server_health_timeout"`
		installation  `yaml:",inline"`
	} `yaml:"environment"`
	Profiling struct {
		Nsys bool   `yaml:"nsys_on"`
		Ctx  string `yaml:"ctx_profile_range"`
		Gen  string `yaml:"gen_profile_range"`
	} `yaml:"profiling"`
	Accuracy    accuracy   `yaml:"accuracy"`
	Routers     *yaml.Node `yaml:"router_config"`
	CtxRouter   *yaml.Node `yaml:"ctx_router_config"`
	GenRouter   *yaml.Node `yaml:"gen_router_config"`
	RouterExtra *yaml.Node `yaml:"server_config_extra"`
	AuthKey     string     `yaml:"internal_request_auth_key"`
	Workers     struct {
		Ctx *yaml.Node `yaml:"ctx"`
		Gen *yaml.Node `yaml:"gen"`
	} `yaml:"worker_config"`
}

func (f *disaggregatedFile) SetDefaults() {
	f.Benchmark = benchmark{Streaming: true, Mode: spec.EndToEnd, Rounds: 1, ISL: defaultLength, OSL: defaultLength, Enabled: true}
	f.Profiling.Ctx, f.Profiling.Gen = "10-30", "200-250"
}

type benchmark struct {
	clientKind    `yaml:",inline"`
	Mode          string   `yaml:"mode"`
	Concurrencies []string `yaml:"concurrency_list"`
	Rounds        int      `yaml:"multi_round"`
	ISL           int      `yaml:"input_length"`
	OSL           int      `yaml:"output_length"`
	Ratio         float64  `yaml:"benchmark_ratio"`
	AIPerf        bool     `yaml:"use_aiperf"`
	Enabled       bool     `yaml:"enable_benchmark"`
}

// deployment is a disaggregated file in one mode.
type deployment struct {
	*translator
	disaggregatedFile
	Case
	harness bool
	// early is set for the first form of gen_only, which had no ctx workers and ran only the largest concurrency.
	early bool
	mode  string
}

func (t *translator) disaggregated(c *Case) []*yaml.Node {
	d := &deployment{translator: t}
	t.Decode(t.Root, "", &d.disaggregatedFile)
	d.harness = d.Metadata.ModelName == ""
	if c != nil && c.Mode == "" && !c.Disaggregated {
		t.FaultAt(t.Root, "this is a disaggregated config: its ids are disagg-e2e-%[1]s, disagg-gen_only-%[1]s and aggr-ctx_only-%[1]s", Stem(t.path))
		return nil
	}
	name := d.chooseMode(c)
	if d.Workers.Gen == nil || d.Workers.Ctx == nil && d.mode != spec.GenOnlyNoContext {
		t.Fault(&d.Workers, "needs both ctx and gen")
		return nil
	}
	d.noteWhatIsLeftOut()

	model, site := d.site()
	timeouts := yamlfile.Map("start", cmp.Or(given(t, &d.Environment.HealthTimeout), given(t, &d.Slurm.Timeout)))
	var packing, install *yaml.Node
	if d.harness {
		install = t.install(&d.Environment.installation)
	}
	accuracy := listed(t.accuracy(&d.Accuracy))
	if d.Hardware.Compact {
		packing = t.From(&d.Hardware.Compact, spec.Compact)
	}
	return []*yaml.Node{t.finish(t.Root, name, model, site, d.workers(), d.loads(), "timeouts", timeouts, "packing", packing, "install", install, "accuracy", accuracy)}
}

// chooseMode settles the mode between the id and the file, and returns the job's name.
func (d *deployment) chooseMode(c *Case) string {
	written := d.Benchmark.Mode
	spec.OneOf(d, &d.Benchmark.Mode, spec.Modes...)
	if written != d.Benchmark.Mode { // upstream would run it, with no fill gate
		d.Fault(&d.Benchmark.Mode, "%q is unknown; did you mean %q?", written, d.Benchmark.Mode)
	}
	if d.mode = d.Benchmark.Mode; !slices.Contains(spec.Modes, d.mode) {
		d.mode = spec.EndToEnd
	}
	switch {
	case c == nil:
		d.Case = Case{Disaggregated: d.mode != spec.CtxOnly, Mode: d.mode, Stem: Stem(d.path)}
		if d.harness {
			return spec.SafeName(d.Stem)
		}
	case c.Mode == "":
		if d.Case, d.early = *c, d.mode == spec.GenOnly; d.early {
			d.mode = spec.GenOnlyNoContext
		}
	case c.Mode == spec.GenOnly && d.mode == spec.GenOnlyNoContext:
		d.Case = *c
	default:
		d.Case, d.mode = *c, c.Mode
	}
	return d.id()
}

func (d *deployment) noteWhatIsLeftOut() {
	if d.Breakdown {
		d.WarnAt(d.Root, "the case's time breakdown needs return_perf_metrics and perf_metrics_max_requests among the options")
	}
	if !d.Benchmark.Enabled {
		d.cannot(&d.Benchmark.Enabled, "there is no load to measure")
	}
}

func (d *deployment) site() (model, site *yaml.Node) {
	slurm, env := &d.Slurm, &d.Environment
	if spec.IsPlaceholder(slurm.JobTime) {
		d.Warn(&slurm.JobTime, "%s is a placeholder, and is left out", slurm.JobTime)
		slurm.JobTime = ""
	}
	site = yamlfile.Map(
		"partition", given(d.translator, &slurm.Partition), "account", given(d.translator, &slurm.Account),
		"time", given(d.translator, &slurm.JobTime), "job_name", given(d.translator, &slurm.JobName),
		"image", given(d.translator, &env.Image), "mounts", given(d.translator, &env.Mounts),
		"gpus_per_node", required(d.translator, &d.Hardware.GPUsPerNode), "segment", slurm.Segment == nil || *slurm.Segment,
	)
	if args := d.words(&slurm.ExtraArgs); len(args) > 0 {
		site = yamlfile.With(site, d.From(&slurm.ExtraArgs, args), "sbatch")
	}
	if !d.harness {
		if env.ModelPath != "" {
			d.Unused = append(d.Unused, "environment.model_path")
		}
		return d.namedModel(&d.Metadata.ModelName, &d.Metadata), site
	}
	site = yamlfile.With(site, yamlfile.Value(false), "request_gpus")
	if dataset := &d.Benchmark.DatasetFile; filepath.IsAbs(*dataset) {
		site = yamlfile.With(site, d.From(dataset, filepath.Dir(*dataset)), "datasets")
	}
	model = yamlfile.Map("model", required(d.translator, &env.ModelPath))
	if filepath.IsAbs(env.ModelPath) {
		folder := filepath.Clean(env.ModelPath)
		model = yamlfile.Map("model", d.From(&env.ModelPath, filepath.Base(folder)), "model_dir", filepath.Base(folder))
		site = yamlfile.With(site, d.From(&env.ModelPath, filepath.Dir(folder)), "models")
	}
	return model, site
}

// forkTransports keep UCX off InfiniBand, where NIXL fails inside an NVL72 rack. InferenceX's fork sets
// them in its start script.
const forkTransports = "cuda_ipc,cuda_copy,sm,self,tcp"

func (d *deployment) workers() *yaml.Node {
	groups := yamlfile.Map()
	if d.mode != spec.GenOnlyNoContext {
		groups = yamlfile.With(groups, d.group("ctx", d.Workers.Ctx, &d.Hardware.CtxServers, &d.Environment.Ctx, &d.Profiling.Ctx), spec.Prefill)
	}
	if d.mode == spec.CtxOnly {
		return groups
	}
	groups = yamlfile.With(groups, d.group("gen", d.Workers.Gen, &d.Hardware.GenServers, &d.Environment.Gen, &d.Profiling.Gen), spec.Decode)
	options := yamlfile.Merge(yamlfile.Map(
		"context_servers", yamlfile.Map("router", cmp.Or(d.CtxRouter, d.Routers)),
		"generation_servers", yamlfile.Map("router", cmp.Or(d.GenRouter, d.Routers)),
		"internal_request_auth_key", given(d.translator, &d.AuthKey),
	), d.RouterExtra)
	return yamlfile.Merge(groups, yamlfile.Map(spec.Router, yamlfile.Map("env", d.environment(&d.Environment.Router), "options", options)))
}

func (d *deployment) group(key string, node *yaml.Node, count *int, env, profiled *string) *yaml.Node {
	e := d.readEntry(node, disaggregatedKey+"."+key)
	if auth := given(d.translator, &d.AuthKey); auth != nil {
		e.options = yamlfile.With(e.options, auth, "internal_request_auth_key")
	}
	variables := d.environment(&d.Environment.Workers, env, &e.Env)
	transports := yamlfile.Lookup(variables, "TRTLLM_WORKER_UCX_TLS")
	if transports == nil && d.harness && generatedName.MatchString(filepath.Base(d.Benchmark.DatasetFile)) {
		transports = yamlfile.Value(forkTransports)
	}
	variables = yamlfile.Merge(yamlfile.Map("UCX_TLS", transports), variables)

	var numa, nsys *yaml.Node
	if d.Slurm.NUMALocal {
		numa = yamlfile.Value(spec.NUMALocal)
	} else if d.Slurm.NUMABind && d.mode != spec.CtxOnly {
		numa = yamlfile.Value(spec.NUMAMemory)
	}
	if d.Profiling.Nsys {
		nsys = d.From(profiled, *profiled)
	}
	workers := required(d.translator, count)
	if !d.Disaggregated {
		workers = yamlfile.Value(1)
	}
	return yamlfile.Placed(d.worker(e, !d.harness, "count", workers, "numa", numa, "nsys", nsys, "env", variables), node)
}

// concurrencies takes a number, a list, or text with blanks or commas.
func (d *deployment) concurrencies() (all []int) {
	list := &d.Benchmark.Concurrencies
	for word := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(*list, " "), ",", " ")) {
		n, err := strconv.Atoi(word)
		if err != nil || n < 1 || n > spec.MaxConcurrency {
			d.Fault(list, "want whole numbers from 1 to %d, such as '4 8', found %q", spec.MaxConcurrency, word)
			return nil
		}
		all = append(all, n)
	}
	if len(all) == 0 && (d.harness || d.Given(list)) {
		d.Fault(list, "is needed")
	} else if len(all) == 0 {
		return []int{1}
	}
	return all
}

func (d *deployment) loads() (loads []*yaml.Node) {
	b := &d.Benchmark
	spec.Within(d, &b.Rounds, 1, spec.MaxConcurrency)
	all, rounds := d.concurrencies(), max(b.Rounds, 1)
	gated := d.mode == spec.GenOnly || d.mode == spec.GenOnlyNoContext
	switch {
	case len(all) == 0 || d.harness:
	case d.early:
		all = []int{slices.Max(all)}
	case gated:
		all, rounds = all[:1], 1
	}
	if d.harness && (!d.Given(&b.ISL) || !d.Given(&b.OSL)) {
		d.Fault(b, "needs input_length and output_length")
	}
	if b.AIPerf {
		d.Warn(&b.AIPerf, "the trace is replayed at full concurrency from the start, and to its last request: AIPerf's ramp and time limit are not applied")
	}
	for _, concurrency := range all {
		l := &load{
			clientKind: &b.clientKind, mode: d.mode, isl: &b.ISL, osl: &b.OSL, ratio: &b.Ratio, rounds: d.From(&b.Rounds, rounds),
			harness: d.harness, trace: b.AIPerf, template: d.harness && b.SemiAnalysis && !b.AIPerf, warmup: 1,
		}
		if d.harness && d.Disaggregated { // there, the list is for each gen server
			concurrency *= max(d.Hardware.GenServers, 1)
			l.warmup = concurrency
		}
		if l.name, l.concurrency = l.label(concurrency, rounds), d.From(&b.Concurrencies, concurrency); gated {
			l.warmup = 0
		}
		loads = append(loads, yamlfile.Placed(d.load(l), d.NodeOf(b)))
	}
	return loads
}
