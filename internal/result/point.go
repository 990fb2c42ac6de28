package result

import "time"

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
	// Key is equal for points that may be compared: the same case, prompt form and kind of server.
	Key        string        `json:"key"`
	Simulated  bool          `json:"simulated"`
	Workload   Workload      `json:"workload"`
	Metrics    Metrics       `json:"metrics"`
	Server     *ServerReport `json:"server,omitempty"`
	Provenance Provenance    `json:"provenance"`
	Verdict    Verdict       `json:"verdict"`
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
