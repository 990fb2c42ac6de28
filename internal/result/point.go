package result

import (
	"slices"
	"strings"
	"time"
)

// Format is the version of the files in a run directory.
const Format = 1

// Results is the content of a run's results.json.
type Results struct {
	Format int     `json:"format"`
	Points []Point `json:"points"`
}

// Point is the result of one load.
type Point struct {
	Job  string `json:"job"`
	Load string `json:"load"`
	Kind string `json:"kind"`
	// Basis has a word for each thing that changes what the figures mean, such as the prompt form.
	Basis []string `json:"basis"`
	// Key is equal for points that may be compared: it joins the job, the load and the basis.
	Key string `json:"key"`
	// NearKeys are set where the load's name is an estimate: the keys that other runs of it may have got, nearest first.
	NearKeys   []string          `json:"-"`
	Simulated  bool              `json:"simulated"`
	Labels     map[string]string `json:"labels,omitempty"`
	Deployment *Deployment       `json:"deployment,omitempty"`
	Workload   Workload          `json:"workload,omitzero"`
	Metrics    Metrics           `json:"metrics"`
	Server     *ServerReport     `json:"server,omitempty"`
	Steps      *Steps            `json:"steps,omitempty"`
	Stability  *Stability        `json:"stability,omitempty"`
	Search     *Search           `json:"search,omitempty"`
	Exchange   *Exchange         `json:"exchange,omitempty"`
	Provenance Provenance        `json:"provenance"`
	Verdict    Verdict           `json:"verdict"`
}

// Kinds of point.
const (
	KindServing  = "serving"  // timed by the client
	KindGenOnly  = "gen_only" // timed by the decode workers' logs
	KindA2A      = "a2a"
	KindAccuracy = "accuracy"
)

// Words of a point's basis, beside the prompt form.
const (
	BasisSimulated      = "simulated"
	BasisPerfectRouting = "perfect-routing"
	BasisDecodeSteps    = "decode-steps"
	BasisFallback       = "fallback"
	BasisUntilStable    = "until-stable"
)

// Qualify adds words to the basis, and brings the key up to date.
func (p *Point) Qualify(words ...string) {
	p.Basis = slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(p.Basis), words...))))
	p.Simulated = slices.Contains(p.Basis, BasisSimulated)
	p.Key = strings.Join(append([]string{p.Job, p.Load}, p.Basis...), "/")
}

// Deployment is the topology that a point was measured on.
type Deployment struct {
	Nodes int `json:"nodes"`
	// GPUs have a rank; more may have been allocated.
	GPUs           int     `json:"gpus"`
	Groups         []Group `json:"groups"`
	PerfectRouting bool    `json:"perfect_routing,omitempty"`
}

// Group is the equal workers of one role: server, prefill or decode. Sizes are those of one worker.
type Group struct {
	Role        string `json:"role"`
	Count       int    `json:"count"`
	GPUs        int    `json:"gpus"`
	TP          int    `json:"tp"`
	PP          int    `json:"pp"`
	CP          int    `json:"cp"`
	EP          int    `json:"ep"`
	AttentionDP bool   `json:"attention_dp"`
	MTP         int    `json:"mtp"`
	EPLBSlots   int    `json:"eplb_slots,omitempty"`
	MaxBatch    int    `json:"max_batch_size,omitempty"`
}

// Group finds a role's workers, and is empty if there are none.
func (d *Deployment) Group(role string) Group {
	if d != nil {
		if i := slices.IndexFunc(d.Groups, func(g Group) bool { return g.Role == role }); i >= 0 {
			return d.Groups[i]
		}
	}
	return Group{}
}

// Workload describes a point's load to a reader.
type Workload struct {
	Mode    string `json:"mode"`
	Dataset string `json:"dataset"`
	API     string `json:"api"`
	// PromptForm is "ids", "text", "templated" or "chat". It changes what speculation accepts.
	PromptForm  string  `json:"prompt_form"`
	Streaming   bool    `json:"streaming"`
	ISL         string  `json:"isl,omitempty"`
	OSL         string  `json:"osl,omitempty"`
	PrefixLen   int     `json:"prefix_len,omitempty"`
	Concurrency int     `json:"concurrency,omitempty"`
	Rate        float64 `json:"request_rate,omitempty"`
	Requests    int     `json:"num_prompts"`
}

// Provenance says where a point came from.
type Provenance struct {
	Plateau   string    `json:"plateau_version"`
	Engine    string    `json:"engine,omitempty"`
	Model     string    `json:"model"`
	Tokenizer string    `json:"tokenizer,omitempty"`
	URL       string    `json:"url"`
	Host      string    `json:"client_host"`
	Seed      int64     `json:"seed"`
	StartedAt time.Time `json:"started_at"`
	Clock     string    `json:"clock"`
	// TokensCountedBy is the least certain source of any request's output count.
	TokensCountedBy Counting `json:"tokens_counted_by,omitempty"`
	Origin
}

// Origin is the part of provenance that all points of a job share. Whatever is not known is empty.
type Origin struct {
	EngineVersion string `json:"engine_version,omitempty"`
	Image         string `json:"image,omitempty"`
	// GPU is the model, as the driver names it.
	GPU      string   `json:"gpu,omitempty"`
	Driver   string   `json:"driver,omitempty"`
	Hosts    []string `json:"hosts,omitempty"`
	SlurmJob string   `json:"slurm_job_id,omitempty"`
	// Environment has, by role, only the variables that plateau set, with secrets masked.
	Environment map[string]map[string]string `json:"environment,omitempty"`
	// Settings are the resolved config's, by dotted key, less the site, paths and secrets. Fingerprint is their hash.
	Settings    map[string]string `json:"settings,omitempty"`
	Fingerprint string            `json:"fingerprint,omitempty"`
}

// Verdict says whether a point's figures can be relied on.
type Verdict struct {
	Valid    bool      `json:"valid"`
	Reasons  []Finding `json:"reasons"`
	Warnings []Finding `json:"warnings"`
}

// Finding is a cause: a stable code for programs and a message for people.
type Finding struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Error lets a finding travel as an error or as the cause of a cancelled context.
func (f *Finding) Error() string { return f.Message }

// Metrics maps a name to its value. A figure that could not be measured is absent, never zero.
type Metrics map[string]float64
