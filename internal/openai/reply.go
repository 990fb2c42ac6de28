package openai

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"plateau/internal/result"
)

// Limits on what a server may send, far above anything real.
const (
	MaxEventBytes = 16 << 20 // one event, or a whole reply that is not streamed
	maxErrorBytes = 16 << 10
	maxMessage    = 500
	// Chunks beyond the requested tokens that a stream may have before it counts as endless.
	maxExtraChunks = 1 << 16
)

// Source is a reply's body.
type Source interface {
	io.Reader
	// Stamp describes the bytes that were read last.
	Stamp() Stamp
	// Alive is called whenever the reply shows progress, which a comment or a role does not.
	Alive(atNs int64)
}

// Reader reads replies, one at a time, and keeps its buffers between them.
type Reader struct {
	// KeepText stores the generated text in each record.
	KeepText bool

	lines   [512]byte
	pending []byte // the data lines so far of an event that spans several
	pattern pattern
	event   event
	tally   tally
}

// Read fills the record from a reply, and sets its failure if it is no success. It leaves the
// rest of a stream unread after [DONE].
func (r *Reader) Read(body Source, status int, streamed bool, record *result.Record) {
	r.tally, r.pattern.hole, r.pending = tally{record: record, keepText: r.KeepText}, 0, nil
	switch {
	case status/100 != 2:
		record.Failure = statusFailure(body, status)
		return
	case streamed:
		record.Failure = r.readStream(body)
	default:
		record.Failure = r.readWhole(body)
	}
	r.tally.close(streamed)
	if record.Failure != nil {
		return
	}
	if record.FinishReason == "abort" || record.FinishReason == "error" {
		record.Failure = failure(result.FailErrorEvent, "the server ended the request with finish_reason %q", record.FinishReason)
	} else if record.OutputTokens == 0 || streamed && record.Chunks() == 0 {
		record.Failure = failure(result.FailEmpty, "the server answered %d but generated nothing", status)
	}
}

func (r *Reader) readWhole(body Source) *result.Finding {
	data, err := io.ReadAll(io.LimitReader(body, MaxEventBytes))
	switch {
	case err != nil:
		return failure(result.FailCut, "the reply broke off: %v", err)
	case !parseEvent(&r.event, data):
		return failure(result.FailMalformed, "the reply is not a JSON object of under %d MiB: %s", MaxEventBytes>>20, excerpt(data))
	case r.event.failure != "":
		return failure(result.FailErrorEvent, "error inside a 200: %s", excerpt(r.event.failure))
	}
	r.tally.note(&r.event)
	r.tally.record.LastTokenNs = body.Stamp().AtNs
	body.Alive(r.tally.record.LastTokenNs)
	return nil
}

func (r *Reader) readStream(body Source) *result.Finding {
	lines := bufio.NewScanner(body)
	lines.Buffer(r.lines[:], MaxEventBytes)
	stray, isError := "", false
	for lines.Scan() {
		line := lines.Bytes()
		data, isData := bytes.CutPrefix(line, []byte("data:"))
		data = bytes.TrimSpace(data)
		switch {
		case isData && isError:
			return failure(result.FailErrorEvent, "error inside a 200: %s", describeError(data))
		case isData && string(data) == "[DONE]" && r.pending == nil:
			return nil
		case isData:
			if problem := r.takeData(body, data); problem != nil {
				return problem
			}
		case len(line) == 0 && r.pending != nil:
			return failure(result.FailMalformed, "an event is not a JSON object: %s", excerpt(r.pending))
		case bytes.HasPrefix(line, []byte("event:")):
			isError = string(bytes.TrimSpace(line[len("event:"):])) == "error"
		case len(line) > 0 && line[0] != ':' && stray == "":
			stray = describeError(line)
		}
	}
	return r.judgeEnd(lines.Err(), stray)
}

// takeData handles a data line. An event is taken as soon as it is whole JSON, so that its stamp
// does not wait for the blank line.
func (r *Reader) takeData(body Source, data []byte) *result.Finding {
	if r.pending != nil {
		r.pending = append(append(r.pending, '\n'), data...)
		if data = r.pending; len(data) > maxErrorBytes {
			return failure(result.FailMalformed, "an event of many lines is not a JSON object: %s", excerpt(data))
		}
	}
	if len(data) == 0 {
		return nil
	}
	if !r.pattern.match(&r.event, data) {
		if !parseEvent(&r.event, data) {
			if r.pending == nil {
				r.pending = bytes.Clone(data)
			}
			return nil
		}
		if r.event.failure != "" {
			return failure(result.FailErrorEvent, "error inside a 200: %s", excerpt(r.event.failure))
		}
		r.pattern.learn(&r.event, data)
	}
	r.pending = nil
	record := r.tally.record
	before := record.Chunks()
	r.tally.add(&r.event, body.Stamp())
	if record.Chunks() > record.WantOutputTokens+maxExtraChunks {
		return failure(result.FailMalformed, "the stream goes on without end: %d chunks for %d tokens", record.Chunks(), record.WantOutputTokens)
	}
	if record.Chunks() > before {
		body.Alive(record.LastTokenNs)
	}
	return nil
}

// judgeEnd decides about a stream that ended without [DONE].
func (r *Reader) judgeEnd(err error, stray string) *result.Finding {
	chunks := r.tally.record.Chunks()
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return failure(result.FailMalformed, "a line of the stream is longer than %d MiB", MaxEventBytes>>20)
	case err != nil:
		return failure(result.FailCut, "the stream broke off after %d chunks: %v", chunks, err)
	case r.tally.record.FinishReason != "" && r.pending == nil:
		return nil
	case chunks == 0 && stray != "":
		return failure(result.FailMalformed, "the reply is not an event stream: %s", stray)
	}
	return failure(result.FailCut, "the stream stopped after %d chunks, with no finish_reason and no [DONE]", chunks)
}

func statusFailure(body io.Reader, status int) *result.Finding {
	data, _ := io.ReadAll(io.LimitReader(body, maxErrorBytes)) // the status is the failure; the body only explains it
	return failure(result.FailHTTPStatus, "HTTP %d %s: %s", status, http.StatusText(status), describeError(data))
}

func describeError(data []byte) string {
	return excerpt(errorMessage(gjson.Result{Type: gjson.JSON, Raw: string(data[:min(len(data), maxErrorBytes)])}))
}

// excerpt makes a server's words fit for one line of a terminal.
func excerpt[T string | []byte](text T) string {
	words := strings.FieldsFunc(string(text[:min(len(text), maxMessage)]), func(c rune) bool { return c <= ' ' || c >= 0x7f && c < 0xa0 })
	return strings.ToValidUTF8(strings.Join(words, " "), "?")
}

func failure(code, format string, args ...any) *result.Finding {
	return &result.Finding{Code: code, Message: fmt.Sprintf(format, args...)}
}
