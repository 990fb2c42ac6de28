package iterlog

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
	"pgregory.net/rapid"

	"plateau/internal/iterlog/logtest"
	"plateau/internal/testenv"
)

type failer interface{ Fatal(...any) }

func stepOf(r *Row) logtest.Step {
	ms := func(t Time) float64 {
		if value, ok := t.In(Milliseconds); ok {
			return value
		}
		return -1
	}
	return logtest.Step{
		Iter: r.Iter, Rank: r.GlobalRank, Fetched: r.Fetched, Requests: r.Scheduled, Tokens: r.GenerationTokens, ContextTokens: r.ContextTokens,
		HostMs: ms(r.Host), DeviceMs: ms(r.Device),
	}
}

// readSteps takes the rows that have their tokens, as a scorer does.
func readSteps(t failer, log io.Reader) (steps []logtest.Step, summary Summary) {
	summary, err := Read(log, func(r *Row) bool {
		if r.GenerationTokens != Absent {
			steps = append(steps, stepOf(r))
		}
		return r.GenerationTokens != Absent
	})
	if err != nil {
		t.Fatal(err)
	}
	return steps, summary
}

var anyStep = rapid.Custom(func(t *rapid.T) logtest.Step {
	count := rapid.OneOf(rapid.IntRange(0, 12), rapid.IntRange(0, 1<<20))
	return logtest.Step{
		Iter: count.Draw(t, "iter"), Rank: rapid.IntRange(0, 11).Draw(t, "rank"), Fetched: count.Draw(t, "fetched"),
		Requests: count.Draw(t, "requests"), Tokens: count.Draw(t, "tokens"), ContextTokens: count.Draw(t, "context"),
		HostMs:   rapid.Float64Range(1e-6, 1e5).Draw(t, "host"),
		DeviceMs: rapid.OneOf(rapid.Float64Range(1e-6, 1e5), rapid.Just(-1.0)).Draw(t, "device"),
	}
})

func TestEveryLayoutIsReadBehindAnyPrefixAndAmongOtherOutput(t *testing.T) {
	prefixes := []string{"", logtest.Prefix, "17: [08/19/2026-14:11:49] [TRT-LLM] [I] [_torch][RANK 0] ", "\x1b[32mrank: 3 ", "Loading 50%|\xe2\x96| 3/6\r", "gen, rank=5, "}
	ends := []string{"\n", "\r\n", "\x1b[0m\n", " \n", "\n\n", "\n[W] max_iter = 3, \xc3 {other}\n", "\r 60%|\n"}
	testenv.Property(t, func(t *rapid.T) {
		layout, want := rapid.SampledFrom([]byte(logtest.Layouts)).Draw(t, "layout"), rapid.SliceOfN(anyStep, 1, 30).Draw(t, "steps")
		var log strings.Builder
		for i, s := range want {
			line := s.Line(layout)
			if at := rapid.IntRange(0, 8*len(line)).Draw(t, "invalid byte"); at > 0 && at < len(line) {
				line = line[:at] + "\xff" + line[at:]
			}
			log.WriteString(rapid.SampledFrom(prefixes).Draw(t, "prefix") + line + rapid.SampledFrom(ends).Draw(t, "end"))
			if layout <= 'B' {
				want[i].HostMs, want[i].DeviceMs = s.HostMs/1000*1000, -1
			}
			if layout == 'A' {
				want[i].Requests = Absent
			}
		}
		got, summary := readSteps(t, iotest.HalfReader(strings.NewReader(log.String())))
		if !slices.Equal(got, want) || summary.Skipped > 0 || summary.Cut || summary.Blank || summary.Lines != strings.Count(log.String(), "\n") {
			t.Fatalf("got %v and %+v, want %v from %q", got, summary, want, log.String())
		}
	})
}

var usual = logtest.Step{Iter: 71, Fetched: 256, Requests: 8, Tokens: 32, HostMs: 19.02, DeviceMs: 18.61}

func TestFieldsAreFoundInAnyOrderAndSpelling(t *testing.T) {
	for _, line := range []string{
		`global_rank = 0, states = {"num_generation_tokens":32, "num_ctx_tokens":0}, iter=71, prev_device_step_time=18.61 ms, num_scheduled_requests=8, currank_total_requests = 1/256, host_step_time = 1.902e1ms`,
		strings.Replace(usual.Line('E'), "kv_cache_util = 0.125", "kv_cache_util = N/A, adp_dummy_ctx_tokens = 9, cached_kv_len = 4", 1),
	} {
		if got, summary := readSteps(t, strings.NewReader(line)); !slices.Equal(got, []logtest.Step{usual}) {
			t.Errorf("%s gives %v, %+v", line, got, summary)
		}
	}
}

func TestACutRowIsSkippedAndLendsNothingToTheNext(t *testing.T) {
	next := logtest.Step{Iter: 72, Fetched: 256, Requests: 7, Tokens: 28, HostMs: 3, DeviceMs: 4}
	for _, layout := range []byte("CDE") {
		whole, line := logtest.Log(layout, usual), logtest.Prefix+usual.Line(layout)
		for size := 3; size <= strings.IndexByte(line, '}'); size++ {
			got, summary := readSteps(t, strings.NewReader(whole+line[:size]))
			if !slices.Equal(got, []logtest.Step{usual}) || !summary.Cut || summary.FirstSkipped.Line != 2 {
				t.Fatalf("ending in %q: %v, %+v", line[:size], got, summary)
			}
			got, summary = readSteps(t, strings.NewReader(whole+line[:size]+logtest.Log(layout, next)))
			if begun := strings.Contains(line[:size], "iter ="); !slices.Equal(got, []logtest.Step{usual, next}) || summary.Cut || begun != (summary.Skipped == 1) {
				t.Fatalf("after %q: %v, %+v", line[:size], got, summary)
			}
		}
		if got, summary := readSteps(t, strings.NewReader(whole+line)); len(got) != 2 || summary.Cut {
			t.Errorf("a whole row needs no newline: %+v", summary)
		}
	}
}

func TestAGarbledRowIsNotTakenForThePrefixOfTheNext(t *testing.T) {
	row := logtest.Log('C', usual)
	if got, _ := readSteps(t, strings.NewReader(row+"it\xff"+usual.Line('C')[2:]+row)); len(got) != 3 {
		t.Error(got)
	}
}

func TestRowsSurviveLinesLongerThanTheBuffer(t *testing.T) {
	bar := strings.Repeat("50%|\r", bufferSize/5)
	for shift := 0; shift < 400; shift += 7 {
		got, summary := readSteps(t, strings.NewReader(bar[shift:]+logtest.Log('C', usual)+bar+bar+"\n"))
		if !slices.Equal(got, []logtest.Step{usual}) || summary.Lines != 2 || summary.Skipped > 0 {
			t.Fatalf("at %d: %v, %+v", shift, got, summary)
		}
	}
	joined := strings.Repeat(usual.Line('C')+"\r", 3000)
	if got, _ := readSteps(t, strings.NewReader(joined)); len(got) != 3000 {
		t.Errorf("%d of 3000 rows that only a carriage return parts", len(got))
	}
}

func TestCompressedLogsAreToldByContent(t *testing.T) {
	want := logtest.Repeat(300, usual)
	for name, compress := range map[string]func(io.Writer) (io.WriteCloser, error){
		"gzip": func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriterLevel(w, gzip.BestSpeed) },
		"zstd": func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) },
		"xz":   func(w io.Writer) (io.WriteCloser, error) { return xz.NewWriter(w) },
	} {
		var packed bytes.Buffer
		w, _ := compress(&packed)
		_, _ = io.WriteString(w, logtest.Log('D', want...))
		w.Close()
		open := func(content []byte) io.Reader {
			path := filepath.Join(t.TempDir(), "log")
			written := os.WriteFile(path, content, 0o644)
			log, err := Open(path)
			if err := errors.Join(written, err); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { log.Close() })
			return log
		}
		if got, _ := readSteps(t, open(packed.Bytes())); !slices.Equal(got, want) {
			t.Errorf("%s gives %d rows", name, len(got))
		}
		if _, err := Read(open(packed.Bytes()[:packed.Len()/2]), func(*Row) bool { return true }); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("half a %s file gives %v", name, err)
		}
	}
}

// FuzzRead holds the fast path against the parser: a line must read the same after a like one as alone.
func FuzzRead(f *testing.F) {
	for _, layout := range []byte(logtest.Layouts) {
		f.Add(logtest.Prefix+usual.Line(layout), logtest.Step{Iter: 100, Requests: 12, HostMs: 1e-5, DeviceMs: 7}.Line(layout))
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		rows := func(log string) (all []any) {
			summary, err := Read(strings.NewReader(log), func(r *Row) bool {
				s := stepOf(r)
				if all = append(all, s, r.Rank, r.RankFetched, r.ContextRequests); math.IsNaN(s.HostMs+s.DeviceMs) || s.Iter < 0 {
					t.Fatalf("%+v", s)
				}
				return true
			})
			if err != nil || 4*summary.Rows != len(all) {
				t.Fatal(summary, err)
			}
			return all
		}
		rows(first + second)
		if got, want := rows(first+"\n"+second+"\n"), append(rows(first+"\n"), rows(second+"\n")...); !reflect.DeepEqual(got, want) {
			t.Fatalf("together %v, apart %v", got, want)
		}
	})
}
