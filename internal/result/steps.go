package result

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The rules by which iteration logs are scored, each named for the script whose numbers it gives.
const (
	RuleInferenceX    = "inferencex"
	RuleInferenceXCSV = "inferencex-csv"
	RuleWideEP        = "wide-ep"
	RulePerfSanity    = "perf-sanity"
)

// Rules lists them, the default first.
var Rules = []string{RuleInferenceX, RuleInferenceXCSV, RuleWideEP, RulePerfSanity}

// The protocols of a gen-only load.
const (
	OneCohort  = "one_cohort"
	TwoCohorts = "two_cohorts"
)

// The parts of a worker's log that can be scored, under InferenceX's names.
const (
	SourceTimedSlice = "timed_slice"
	SourceFallback   = "full_gen_worker_fallback"
)

// The cohorts that scored rows can come from.
const (
	CohortTimed   = "timed"
	CohortWarmup  = "warmup"
	CohortMixed   = "mixed"
	CohortUnknown = "unknown"
)

// The clocks of an iteration line.
const (
	DeviceTime = "device"
	HostTime   = "host"
)

// Why a row is left out of the statistics.
const (
	DropNoTime    = "no_time"       // its time is N/A
	DropContext   = "context"       // its batch had prefill work
	DropPartial   = "partial_batch" // fewer requests than a full batch
	DropOversize  = "larger_batch"  // more
	DropTokens    = "other_tokens"  // another number of tokens: padding, or another MTP depth
	DropRepeated  = "repeated"      // a later row has its iteration and rank
	DropWarmup    = "warmup"        // it is among the first
	DropCooldown  = "cooldown"      // it is among the last
	DropAfterIdle = "after_idle"    // its time is that of an empty iteration
	DropOutlier   = "outlier"       // it is too far from the median
)

// Steps describes a point that was scored from iteration logs. Counts are summed over the decode workers.
type Steps struct {
	Rule   string `json:"rule"`
	Source string `json:"source"`
	Cohort string `json:"cohort"`
	// File is the name of the first worker's log, without its folder.
	File string `json:"file"`
	// Config is the name of the file that described the deployment, where that was another tool's.
	Config string `json:"config,omitempty"`
	Clock  string `json:"clock"`
	// Protocol is empty where another tool sent the load.
	Protocol string `json:"protocol,omitempty"`

	// Batch is the number of requests that a rank decodes in a full step.
	Batch int `json:"batch_per_rank,omitempty"`
	// DecodeSteps is what the load aimed at, and TokenBudget the output length that it asked for.
	DecodeSteps int        `json:"decode_steps,omitempty"`
	TokenBudget int        `json:"token_budget,omitempty"`
	Acceptance  Acceptance `json:"acceptance"`

	StepCounts
	// Stalls are the full batches that took more than twice the median, and StalledMs their time beyond it.
	Stalls    int           `json:"stalls"`
	StalledMs float64       `json:"stalled_ms"`
	Workers   []WorkerSteps `json:"workers,omitempty"`
	Context   *ContextSteps `json:"context,omitempty"`
}

// Summary says on one line what the figures rest on.
func (s *Steps) Summary() string {
	text := fmt.Sprintf("rule %s on %s (%s, cohort %s): kept %d of %d rows; dropped %s; lines skipped %d, stalls %d; acceptance length ",
		s.Rule, cmp.Or(s.File, "no log"), s.Source, s.Cohort, s.Kept, s.Rows, s.DropSummary(), s.Skipped, s.Stalls)
	if s.Acceptance.Length > 0 {
		text += fmt.Sprintf("%.3g, ", s.Acceptance.Length)
	}
	text += strings.ReplaceAll(s.Acceptance.Source, "_", " ")
	if c := s.Context; c != nil {
		text += fmt.Sprintf("; %d context-only steps, median %.3g ms and %.0f tok/s a rank", c.Rows, c.MedianMs, c.RankThroughput)
	}
	return text
}

// Acceptance is the number of tokens that a request gains in a decode step.
type Acceptance struct {
	// Length is behind the point's token figures. It is zero where there are none.
	Length float64 `json:"length,omitempty"`
	// Assumed is false if Length was measured, or is 1 because nothing is drafted.
	Assumed bool `json:"assumed"`
	// Source is one of the words below.
	Source string `json:"source"`
	// Planned is the assumption behind the token budget, and Measured what the server reported, if anything.
	Planned  float64 `json:"planned,omitempty"`
	Measured float64 `json:"measured,omitempty"`
}

// The sources of an acceptance length.
const (
	AcceptanceAssumed  = "assumed"
	AcceptanceMeasured = "measured"
	AcceptanceExact    = "no_speculation"
	AcceptanceUnknown  = "unknown"
)

// StepCounts account for every line of a log: Rows is Kept and all that were Dropped.
type StepCounts struct {
	Lines int `json:"lines"`
	// Skipped lines look like iteration lines but cannot be read.
	Skipped int `json:"skipped_lines"`
	Rows    int `json:"rows"`
	// FullBatch counts the rows that were left before outliers were dropped.
	FullBatch int            `json:"full_batch_rows"`
	Kept      int            `json:"kept_rows"`
	Dropped   map[string]int `json:"dropped_rows"`
}

// DropSummary lists how many rows were dropped for each reason.
func (c StepCounts) DropSummary() string {
	var parts []string
	for _, why := range slices.Sorted(maps.Keys(c.Dropped)) {
		parts = append(parts, fmt.Sprintf("%d %s", c.Dropped[why], why))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// WorkerSteps is one decode worker's part in a point.
type WorkerSteps struct {
	File string `json:"file"`
	// Boundary is the number of lines that the worker's own log had when the timed cohort began.
	Boundary int     `json:"boundary_line,omitempty"`
	MeanMs   float64 `json:"mean_step_time_ms,omitempty"`
	StepCounts
}

// ContextSteps sums up the prefill workers' steps that decoded nothing, as the ranks that log saw them.
type ContextSteps struct {
	Rows     int     `json:"rows"`
	Requests int     `json:"requests"`
	Tokens   int     `json:"tokens"`
	MedianMs float64 `json:"median_step_time_ms"`
	// RankThroughput is the median of a step's tokens over its time, per second.
	RankThroughput float64 `json:"median_token_throughput_per_rank"`
}

// StepTerms are what is needed to score a load from its iteration logs again.
type StepTerms struct {
	Rule     string `json:"rule"`
	Protocol string `json:"protocol,omitempty"`
	// Requests is the number that each decode worker holds when it is full, and Ranks the number of
	// batches that they are dealt to. Both are zero where nothing says.
	Requests int `json:"requests_per_worker"`
	Ranks    int `json:"data_ranks"`
	// GPUs are one decode worker's.
	GPUs int `json:"gpus_per_worker"`
	MTP  int `json:"mtp"`
	// Unpadded is set where batches are known not to be padded to the size of a CUDA graph.
	Unpadded bool `json:"unpadded,omitempty"`

	DecodeSteps int `json:"decode_steps,omitempty"`
	TokenBudget int `json:"token_budget,omitempty"`
	// WarmupSteps is the number of leading full batches that are dropped, under a rule that drops none itself.
	WarmupSteps int `json:"warmup_steps,omitempty"`
	// Acceptance is the user's assumption, or zero for the rule's.
	Acceptance float64 `json:"acceptance_length,omitempty"`
	NoFallback bool    `json:"no_fallback,omitempty"`

	Workers []WorkerLogs `json:"workers,omitempty"`
	// Context names the files of the prefill workers' rows.
	Context []string `json:"context,omitempty"`
}

// WorkerLogs names the files of one decode worker. Either may be missing.
type WorkerLogs struct {
	// Timed has the lines of the timed cohort. Whole starts with the worker's first, and is what the fallback reads.
	Timed    string `json:"timed,omitempty"`
	Whole    string `json:"whole,omitempty"`
	Boundary int    `json:"boundary_line,omitempty"`
}

// StepSeries is one decode worker's step times, in the order of its log.
type StepSeries struct {
	File  string
	Steps []Step
}

// Step is a row of an iteration log that has a time.
type Step struct {
	Iter, Rank int
	Ms         float64
	// Dropped is why the row is not in the statistics, or empty.
	Dropped string
}
