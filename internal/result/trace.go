package result

import "time"

// Trace is the raw outcome of one load. Its point's metrics and verdict are a function of it alone.
type Trace struct {
	Intent    Intent    `json:"intent"`
	StartedAt time.Time `json:"started_at"`
	// Clock is "kernel" when replies carried the kernel's receive time, else "user".
	Clock     string `json:"clock"`
	Simulated bool   `json:"simulated"`
	// EndedEarly says why the load stopped before its last request was answered.
	EndedEarly *Finding      `json:"ended_early,omitempty"`
	Server     *ServerReport `json:"server,omitempty"`
	// Notes are warnings from around the load, such as a cache reset that failed.
	Notes []Finding  `json:"notes,omitempty"`
	Steps *StepTerms `json:"steps,omitempty"`
	// Objections make the point invalid for a cause outside its records, such as a search with no answer.
	Objections []Finding `json:"objections,omitempty"`
	// Stop is set when the intent has UntilStable.
	Stop    *Stop    `json:"stop,omitempty"`
	Records []Record `json:"-"`
}

// Clocks that a trace can have been stamped by.
const (
	KernelClock = "kernel"
	UserClock   = "user"
)

// Codes of a load that ended early.
const (
	EndInterrupted    = "interrupted"
	EndStalled        = "server_stalled"
	EndUnreachable    = "server_unreachable"
	EndServerDied     = "server_died"
	EndTimeLimit      = "time_limit"
	EndGateUnfillable = "gate_cannot_fill"
	EndBadPrompt      = "prompt_unreadable"
)

// Intent is what a load set out to do, and the terms on which it is judged.
type Intent struct {
	Requests int `json:"num_prompts"`
	// Concurrency caps the requests in flight; zero is no cap.
	Concurrency int `json:"concurrency,omitempty"`
	// OpenLoop is set when requests arrive by a schedule, not as others finish.
	OpenLoop  bool `json:"open_loop,omitempty"`
	Streaming bool `json:"streaming"`
	IgnoreEOS bool `json:"ignore_eos"`
	// Rehearsal is set when the server is simulated in shortened time, and the client's delay is not judged.
	Rehearsal bool `json:"rehearsal,omitempty"`
	// RawRandomPrompts is set for random prompts that no chat template frames.
	RawRandomPrompts bool `json:"raw_random_prompts,omitempty"`
	// TemplateAllowance is how many tokens a chat template that only the server knows may add.
	TemplateAllowance int `json:"template_allowance,omitempty"`
	// TokenTolerance is the drift in a token count that only warns.
	TokenTolerance int       `json:"token_tolerance"`
	GPUs           int       `json:"gpus,omitempty"`
	Goodput        SLO       `json:"goodput,omitzero"`
	Percentiles    []float64 `json:"percentiles,omitempty"`
	// UntilStable is set when a stop rule ends the load. Requests is then only a bound.
	UntilStable *StopTerms `json:"until_stable,omitempty"`
}

// SLO holds the limits that a request must meet to count as goodput. Nil is no limit.
type SLO struct {
	TTFTMs *float64 `json:"ttft_ms,omitempty" yaml:"ttft_ms"`
	TPOTMs *float64 `json:"tpot_ms,omitempty" yaml:"tpot_ms"`
	E2ELMs *float64 `json:"e2el_ms,omitempty" yaml:"e2el_ms"`
}

// ServerReport is what the server said about itself across one load.
type ServerReport struct {
	// Counters has the growth of each Prometheus counter, summed over its labels.
	Counters map[string]float64 `json:"counters,omitempty"`
	// Totals restates the counters that plateau understands under the names below.
	Totals map[string]float64 `json:"totals,omitempty"`
	// PhasesMs has the mean time that a request spent in each phase inside the server.
	PhasesMs      map[string]float64 `json:"phases_ms,omitempty"`
	PhaseRequests int                `json:"phase_requests,omitempty"`
}

// Keys of ServerReport.Totals.
const (
	TotalPromptTokens   = "prompt_tokens"
	TotalOutputTokens   = "output_tokens"
	TotalCachedTokens   = "cached_tokens"
	TotalPreemptions    = "preemptions"
	TotalDrafts         = "drafts"
	TotalDraftTokens    = "draft_tokens"
	TotalAcceptedTokens = "accepted_tokens"
)
