// Package result holds the plain types that every other package exchanges: the raw record of a
// request, the trace of a load, and the scored point. It imports nothing of plateau's.
package result

// Record is everything that was observed of one request. Times are nanoseconds since the load
// started; a token time of zero means that it never came.
type Record struct {
	Index int `json:"index"`

	// DueNs is the scheduled arrival; in a closed loop, the moment that a slot came free.
	DueNs int64 `json:"due_ns"`
	// ReadyNs is when the request was both due and had a slot. From here to WriteNs is the client's fault.
	ReadyNs int64 `json:"ready_ns"`
	// WriteNs is when the first byte was handed to the kernel.
	WriteNs int64 `json:"write_ns"`
	// SentNs is when the last byte left the machine. Latencies count from here.
	SentNs        int64 `json:"sent_ns"`
	FirstTokenNs  int64 `json:"first_token_ns,omitempty"`
	FirstAnswerNs int64 `json:"first_answer_ns,omitempty"`
	LastTokenNs   int64 `json:"last_token_ns,omitempty"`
	EndNs         int64 `json:"end_ns"`

	WantPromptTokens int `json:"want_prompt_tokens"`
	WantOutputTokens int `json:"want_output_tokens"`
	// SharedTokens is how much of the prompt the workload repeats on purpose.
	SharedTokens int `json:"shared_tokens,omitempty"`

	// PromptTokens and CachedTokens are the server's counts: zero and nil when it gave none.
	PromptTokens int      `json:"prompt_tokens,omitempty"`
	CachedTokens *int     `json:"cached_tokens,omitempty"`
	OutputTokens int      `json:"output_tokens"`
	CountedBy    Counting `json:"counted_by,omitempty"`
	FinishReason string   `json:"finish_reason,omitempty"`
	// TokensPerStep is the acceptance length under speculation, where the server reports one.
	TokensPerStep float64 `json:"tokens_per_step,omitempty"`

	// GapsUs has the time from each token-bearing chunk to the next.
	GapsUs []uint32 `json:"gaps_us,omitempty"`
	// ChunkTokens has the tokens in each chunk, where the server keeps a running count.
	ChunkTokens []uint32 `json:"chunk_tokens,omitempty"`

	Reads Reads `json:"reads,omitzero"`

	Text    string   `json:"text,omitempty"`
	Failure *Finding `json:"failure,omitempty"`
}

// Reads tells how promptly the client took a reply from the kernel. Chunks that are read together
// share the last one's time stamp, so a late read can hide when the earlier ones came.
type Reads struct {
	// Merged counts the chunks that share their stamp with the one before.
	Merged int `json:"merged,omitempty"`
	// MergedWithFirst counts those that share it with the first token.
	MergedWithFirst int `json:"merged_with_first,omitempty"`
	// FirstLagNs is how long the first token's read had waited in the kernel.
	FirstLagNs int64 `json:"first_lag_ns,omitempty"`
	// TotalLagNs is that wait, summed over all chunks.
	TotalLagNs int64 `json:"total_lag_ns,omitempty"`
}

// Counting names the source of a record's output token count.
type Counting string

// The sources of a token count, best first.
const (
	ByUsage     Counting = "usage"      // the server's usage block
	ByMaxTokens Counting = "max_tokens" // no usage, but the server said that it reached the limit
	ByChunks    Counting = "chunks"     // neither: one token for each chunk
)

// Codes of a request's failure.
const (
	FailConnect    = "connect"
	FailHTTPStatus = "http_status"
	FailErrorEvent = "error_event"
	FailCut        = "cut"
	FailMalformed  = "malformed"
	FailEmpty      = "empty_output"
	FailStalled    = "stalled"
	FailCancelled  = "cancelled"
	// FailSurplus is no fault: the request was in flight when the load had measured enough.
	FailSurplus = "surplus"
)

// Succeeded reports whether the request counts in the statistics.
func (r *Record) Succeeded() bool { return r.Failure == nil }

// Failed reports whether the request went wrong, and was not just cut off by the client.
func (r *Record) Failed() bool {
	return r.Failure != nil && r.Failure.Code != FailCancelled && r.Failure.Code != FailSurplus
}

// TPOTMs is the mean time per token after those of the first chunk.
func (r *Record) TPOTMs() (ms float64, ok bool) {
	later := r.OutputTokens - 1
	if len(r.ChunkTokens) > 0 {
		later = r.OutputTokens - max(int(r.ChunkTokens[0]), 1)
	}
	return float64(r.LastTokenNs-r.FirstTokenNs) / 1e6 / float64(later), later > 0 && r.Chunks() > 1
}

// Chunks is the number of token-bearing chunks that a streamed reply had.
func (r *Record) Chunks() int {
	if r.FirstTokenNs == 0 {
		return 0
	}
	return len(r.GapsUs) + 1
}

// InputTokens is the prompt's length by the server's count or, without one, by ours.
func (r *Record) InputTokens() int {
	if r.PromptTokens > 0 {
		return r.PromptTokens
	}
	return r.WantPromptTokens
}
