package openai

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"plateau/internal/result"
	"plateau/internal/testenv"
)

// script is a body whose i-th piece arrives at i+1 milliseconds.
type script struct {
	pieces []string
	at     int64
	rest   string
	end    error
}

func (s *script) Read(p []byte) (int, error) {
	for s.rest == "" {
		if len(s.pieces) == 0 {
			return 0, s.end
		}
		s.rest, s.pieces, s.at = s.pieces[0], s.pieces[1:], s.at+1e6
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

func (s *script) Stamp() Stamp { return Stamp{AtNs: s.at} }
func (s *script) Alive(int64)  {}

func readPieces(want int, end error, pieces ...string) result.Record {
	record := result.Record{WantOutputTokens: want}
	(&Reader{KeepText: true}).Read(&script{pieces: pieces, end: end}, 200, true, &record)
	return record
}

func readEvents(want int, events ...string) result.Record {
	for i, e := range events {
		events[i] = "data: " + e + "\n\n"
	}
	return readPieces(want, io.EOF, events...)
}

func text(s string) string { return fmt.Sprintf(`{"choices":[{"text":%q}]}`, s) }
func usage(n int) string   { return fmt.Sprintf(`{"choices":[],"usage":{"completion_tokens":%d}}`, n) }
func running(s string, n int) string {
	return fmt.Sprintf(`{"choices":[{"text":%q}],"usage":{"completion_tokens":%d}}`, s, n)
}

const (
	role   = `{"choices":[{"delta":{"role":"assistant"}}]} `
	length = `{"choices":[{"text":"","finish_reason":"length"}]}`
	stop   = `{"choices":[{"text":"","finish_reason":"stop"}]}`
	done   = "[DONE]"
)

func TestWhichEventsHoldTokens(t *testing.T) {
	for name, c := range map[string]struct {
		events []string
		want   string // first, first answer and last token in ms, chunks, tokens, how counted
	}{
		"a role is no token":            {[]string{role, text("a"), text("b"), usage(2), done}, "2 2 3 2 2 usage"},
		"an empty finish is no token":   {[]string{text("a"), text("b"), length, usage(2), done}, "1 1 2 2 2 usage"},
		"unless usage needs it":         {[]string{text("a"), text("b"), length, usage(3), done}, "1 1 3 3 3 usage"},
		"empty chunks hold tokens":      {[]string{text(""), text("a"), text(""), usage(3), done}, "1 2 3 3 3 usage"},
		"unless usage rules them out":   {[]string{text(""), text("a"), text("b"), usage(2), done}, "2 2 3 2 2 usage"},
		"a running count decides":       {[]string{running("", 0), running("", 1), running("", 1), running("a", 4), done}, "2 4 4 2 4 usage"},
		"reasoning is no answer":        {[]string{`{"choices":[{"delta":{"reasoning":"a"}}]}`, `{"choices":[{"delta":{"reasoning":"b"}}]}`, usage(2), done}, "1 0 2 2 2 usage"},
		"a tool call is one":            {[]string{role, `{"choices":[{"delta":{"tool_calls":[{"index":0}]}}]}`, usage(1), done}, "2 2 2 1 1 usage"},
		"null usage is none":            {[]string{`{"choices":[{"text":"a"}],"usage":null,"error":null}`, stop, done}, "1 1 1 1 1 chunks"},
		"length means the limit":        {[]string{text("a b c"), text(" d e f"), length, done}, "1 1 2 2 6 max_tokens"},
		"unless the text is too little": {[]string{text("a"), text("b"), length, done}, "1 1 2 2 2 chunks"},
		"a finish can end a stream":     {[]string{text("a"), stop}, "1 1 1 1 1 chunks"},
		"an event of several lines":     {[]string{"{\"choices\":\ndata: [{\"text\":\"a\"}]}", done}, "1 1 1 1 1 chunks"},
	} {
		r := readEvents(6, c.events...)
		got := fmt.Sprintf("%d %d %d %d %d %s", r.FirstTokenNs/1e6, r.FirstAnswerNs/1e6, r.LastTokenNs/1e6, r.Chunks(), r.OutputTokens, r.CountedBy)
		if got != c.want || r.Failure != nil {
			t.Errorf("%s: got %q with failure %v, want %q", name, got, r.Failure, c.want)
		}
	}
}

func TestWhatIsNoSuccess(t *testing.T) {
	endless := strings.Repeat("data: "+text("a")+"\n\n", maxExtraChunks+10)
	for _, c := range []struct {
		record       result.Record
		code, phrase string
	}{
		{readEvents(2, text("a"), `{"error":{"message":"no\nroom"}}`, done), result.FailErrorEvent, "no room"},
		{readEvents(2, text("a"), `{"error":"plain"}`, done), result.FailErrorEvent, "plain"},
		{readEvents(2, `{"object":"error","message":"flat"}`), result.FailErrorEvent, "flat"},
		{readPieces(2, io.EOF, "event: error\ndata: worker lost\n\n"), result.FailErrorEvent, "worker lost"},
		{readEvents(2, text("a"), `{"choices":[{"finish_reason":"abort"}]}`, done), result.FailErrorEvent, "abort"},
		{readEvents(2, text("a")), result.FailCut, "no [DONE]"},
		{readPieces(2, io.ErrUnexpectedEOF, "data: "+text("a")+"\n\ndata: "+length+"\n\n"), result.FailCut, "broke off"},
		{readEvents(2, done), result.FailEmpty, "nothing"},
		{readEvents(2, role, text(""), length, done), result.FailEmpty, "nothing"},
		{readEvents(2, usage(2), done), result.FailEmpty, "nothing"},
		{readEvents(2, text("a"), `{"choices":[{"text":"b"`, done), result.FailMalformed, "not a JSON object"},
		{readEvents(2, strings.Repeat("[", 1<<20)), result.FailMalformed, "not a JSON object"},
		{readPieces(2, io.EOF, "<html>\x1b[2Jgateway</html>"), result.FailMalformed, "<html> [2Jgateway"},
		{readPieces(2, io.EOF, strings.Repeat("x", MaxEventBytes+1)), result.FailMalformed, "longer than"},
		{readPieces(2, io.EOF, endless), result.FailMalformed, "without end"},
	} {
		if f := c.record.Failure; f == nil || f.Code != c.code || !strings.Contains(f.Message, c.phrase) {
			t.Errorf("got %+v, want %s with %q", f, c.code, c.phrase)
		}
	}
}

func TestHowBytesAreSplitChangesNothing(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		texts := rapid.SliceOfN(rapid.StringN(1, 8, -1), 1, 20).Draw(t, "texts")
		newline := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline")
		var stream string
		for _, s := range texts {
			quoted, _ := json.Marshal(s)
			stream += rapid.SampledFrom([]string{"data: ", "data:", ": ping\n\nevent: note\ndata: "}).Draw(t, "lead") + `{"choices":[{"text":` + string(quoted) + "}]}\n\n"
		}
		stream = strings.ReplaceAll(stream+"data: "+done+"\n\n", "\n", newline)
		var pieces []string
		for stream != "" {
			size := rapid.IntRange(1, len(stream)).Draw(t, "size")
			pieces, stream = append(pieces, stream[:size]), stream[size:]
		}
		r := readPieces(len(texts), io.EOF, pieces...)
		span := int64(0)
		for _, gap := range r.GapsUs {
			span += int64(gap) * 1000
		}
		if r.Failure != nil || r.Text != strings.Join(texts, "") || r.OutputTokens != len(texts) || r.FirstTokenNs+span != r.LastTokenNs {
			t.Fatalf("got %+v", r)
		}
	})
}

// FuzzPattern holds the shortcut to the parser: whatever it accepts must mean the same to both.
func FuzzPattern(f *testing.F) {
	f.Add(text("a"), text("bc"))
	f.Add(text("a"), `{"choices":[{"text":"a","finish_reason":"abort"}]}`)
	f.Add(text("a"), `{"choices":[{"text":"a\"}]}`)
	f.Add(` {"id":"a","choices":[{"delta":{"role":"x","reasoning":"\n"}}]}`, ` {"id":"a","choices":[{"delta":{"role":"x","reasoning":"é"}}]}`)
	f.Fuzz(func(t *testing.T, first, second string) {
		var p pattern
		var quick, slow event
		if data := []byte(first); parseEvent(&slow, data) {
			p.learn(&slow, data)
		}
		if !p.match(&quick, []byte(second)) {
			return
		}
		meaning := func(e event) string {
			return fmt.Sprint(e.choice, e.answer, e.thought, e.ids, e.text.Str, e.finish, e.usage, e.prompt, e.cached, e.failure)
		}
		if !parseEvent(&slow, []byte(second)) || meaning(quick) != meaning(slow) {
			t.Error(cmp.Diff(meaning(slow), meaning(quick)))
		}
	})
}

func FuzzReply(f *testing.F) {
	f.Add("data: "+text("")+"\n\ndata: "+running("a", 3)+"\n\n", "data: "+length+"\n\ndata: [DONE]\n\n", true)
	f.Add(`{"choices":[{"message":{"content":"a"}}],`, `"usage":{"completion_tokens":1e99}}`, false)
	f.Fuzz(func(t *testing.T, first, second string, streamed bool) {
		r := result.Record{WantOutputTokens: 3}
		new(Reader).Read(&script{pieces: []string{first, second}, end: io.EOF}, 200, streamed, &r)
		if _, err := json.Marshal(r); err != nil || r.Succeeded() && (r.OutputTokens < 1 || r.LastTokenNs < max(r.FirstTokenNs, 1)) {
			t.Errorf("%+v: %v", r, err)
		}
	})
}

func BenchmarkReadStream(b *testing.B) {
	const opening = `data: {"id":"cmpl-0123456789abcdef0123456789abcdef","object":"text_completion","created":1800000000,"model":"m",` +
		`"choices":[{"index":0,"text":" w%d","logprobs":null,"finish_reason":null}],"usage":`
	for name, event := range map[string]string{"plain": opening + "null}\n\n", "running-usage": opening + `{"prompt_tokens":9,"completion_tokens":%[1]d}}` + "\n\n"} {
		events := make([]string, 1000)
		for i := range events {
			events[i] = fmt.Sprintf(event, i+1)
		}
		b.Run(name, func(b *testing.B) {
			var reader Reader
			for b.Loop() {
				reader.Read(&script{pieces: events, end: io.EOF}, 200, true, &result.Record{WantOutputTokens: len(events)})
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(events)), "ns/event")
		})
	}
}
