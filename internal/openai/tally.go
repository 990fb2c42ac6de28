package openai

import (
	"math"
	"slices"
	"strings"

	"plateau/internal/result"
)

// Stamp tells when the bytes of an event arrived, on the record's clock, and how long they then waited.
type Stamp struct{ AtNs, LagNs int64 }

// maxGapsAhead bounds the room set aside for a reply, which may turn out to have few chunks.
const maxGapsAhead = 1024

// tally folds the events of one reply into its record.
type tally struct {
	record   *result.Record
	keepText bool
	text     []byte

	textBytes    int
	visible      int   // chunks that showed content
	blanksAhead  int   // empty chunks before the first of those
	firstVisible Stamp // of the first of those
	blankFinish  Stamp // of a finishing event that showed no content

	usage   bool
	counted int  // tokens by the server's running count
	gapped  bool // some chunk had no running count
}

// add takes the next event of a stream.
func (t *tally) add(e *event, at Stamp) {
	t.note(e)
	running := e.usage && !t.gapped
	switch {
	case !e.choice:
	case e.visible():
		if t.visible++; t.visible == 1 {
			t.blanksAhead, t.firstVisible = t.record.Chunks(), at
		}
		if e.answer && t.record.FirstAnswerNs == 0 {
			t.record.FirstAnswerNs = at.AtNs
		}
		t.addChunk(at, e)
	case running:
		if e.output > t.counted {
			t.addChunk(at, e)
		}
	case e.finish != "":
		t.blankFinish = at
	case !e.role: // a special token, or text that the detokenizer still holds
		t.addChunk(at, e)
	}
}

// note takes what an event says, whenever it came.
func (t *tally) note(e *event) {
	r := t.record
	t.textBytes += len(e.text.Str)
	if t.keepText {
		t.text = append(t.text, e.text.Str...)
	}
	if e.finish != "" {
		r.FinishReason = strings.Clone(e.finish)
	}
	if e.tokensPerStep > 0 && !math.IsInf(e.tokensPerStep, 0) {
		r.TokensPerStep = e.tokensPerStep
	}
	if e.usage {
		t.usage, r.OutputTokens = true, e.output
	}
	if e.prompt > 0 {
		r.PromptTokens = e.prompt
	}
	if e.cached >= 0 {
		if r.CachedTokens == nil {
			r.CachedTokens = new(int)
		}
		*r.CachedTokens = e.cached
	}
}

func (t *tally) addChunk(at Stamp, e *event) {
	r := t.record
	if t.gapped = t.gapped || !e.usage || e.output < t.counted; !t.gapped {
		r.ChunkTokens = append(r.ChunkTokens, uint32(e.output-t.counted))
		t.counted = e.output
	}
	r.Reads.TotalLagNs += at.LagNs
	if r.FirstTokenNs == 0 {
		r.FirstTokenNs, r.LastTokenNs, r.Reads.FirstLagNs = at.AtNs, at.AtNs, at.LagNs
		return
	}
	if at.AtNs == r.LastTokenNs {
		r.Reads.Merged++
	}
	if at.AtNs == r.FirstTokenNs {
		r.Reads.MergedWithFirst++
	}
	if r.GapsUs == nil {
		r.GapsUs = make([]uint32, 0, min(max(r.WantOutputTokens-1, 1), maxGapsAhead))
	}
	// Rounding the times, not the gaps, keeps the sum of gaps true.
	r.GapsUs = append(r.GapsUs, uint32(min(at.AtNs/1000-r.LastTokenNs/1000, math.MaxUint32)))
	r.LastTokenNs = at.AtNs
}

// close settles the token count, and with it which empty chunks held a token.
func (t *tally) close(streamed bool) {
	r := t.record
	r.Text = string(t.text)
	chunks := r.Chunks()
	switch {
	case t.usage:
		r.CountedBy = result.ByUsage
	case r.FinishReason == "length" && t.textBytes > 0 && t.textBytes+chunks-t.visible >= r.WantOutputTokens:
		r.CountedBy, r.OutputTokens = result.ByMaxTokens, max(r.WantOutputTokens, t.visible)
	case !streamed:
		r.CountedBy, r.OutputTokens = result.ByChunks, min(t.textBytes, 1)
	case t.visible == 0:
		r.CountedBy, r.OutputTokens = result.ByChunks, 0
	default:
		r.CountedBy, r.OutputTokens = result.ByChunks, chunks
	}

	if t.blanksAhead > 0 && t.gapped && r.OutputTokens <= chunks-t.blanksAhead {
		r.FirstTokenNs, r.GapsUs = t.firstVisible.AtNs, r.GapsUs[t.blanksAhead:]
		r.Reads.FirstLagNs, r.Reads.MergedWithFirst = t.firstVisible.LagNs, 0
	}
	if t.blankFinish.AtNs >= max(r.LastTokenNs, 1) && (r.OutputTokens == r.Chunks()+1 || chunks == 0 && r.OutputTokens > 0) {
		t.addChunk(t.blankFinish, &event{})
	}
	if t.gapped {
		r.ChunkTokens = nil
	}
	if len(r.GapsUs) < cap(r.GapsUs)*3/4 {
		r.GapsUs = slices.Clone(r.GapsUs)
	}
}
