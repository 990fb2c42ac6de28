package history

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"plateau/internal/result"
	"plateau/internal/results"
	"plateau/internal/testenv"
)

func point(job string, day int) results.Point {
	p := result.Point{
		Job: job, Load: "load", Kind: result.KindServing, Labels: map[string]string{}, Verdict: result.Verdict{Valid: true},
		Metrics: result.Metrics{"output_throughput": float64(1000 + day), "completed": 8},
	}
	p.Provenance.StartedAt = time.Date(2026, 3, day, 0, 0, 0, 0, time.UTC)
	p.Qualify()
	return results.Point{Point: p, Source: "runs/" + job}
}

func add(dir string, points ...results.Point) (Added, error) {
	h, err := OpenToAdd(dir)
	if err != nil {
		return Added{}, err
	}
	return h.Add(points, Place{}, 0)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func throughputs(h *History, key Key) []float64 {
	return Values(h.Find(key).Entries, []string{"output_throughput"})[0]
}

var jobKey = Key{"job/load", "", DefaultBranch}

func TestOrderAndRepetitionOfAddingDoNotMatter(t *testing.T) {
	newDir := t.TempDir
	testenv.Property(t, func(t *rapid.T) {
		dir, job, days := newDir(), rapid.String().Draw(t, "job"), map[int]bool{}
		for _, batch := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(1, 9), 1, 4), 1, 3).Draw(t, "batches") {
			var points []results.Point
			before := len(days)
			for _, day := range batch {
				points, days[day] = append(points, point(job, day)), true
			}
			if added := must(add(dir, points...)); added.Added != len(days)-before {
				t.Fatalf("%+v", added)
			}
		}
		var want []float64
		for day := range 10 {
			if days[day] {
				want = append(want, float64(1000+day))
			}
		}
		if diff := cmp.Diff(want, throughputs(must(Open(dir)), Key{job + "/load", "", DefaultBranch})); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestManyWritersAtOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	var writers errgroup.Group
	for i := range 24 {
		writers.Go(func() error {
			_, err := add(dir, point("job", 1+i/2), point("job", 20))
			return err
		})
	}
	if err := writers.Wait(); err != nil {
		t.Fatal(err)
	}
	if got := throughputs(must(Open(dir)), jobKey); len(got) != 13 {
		t.Error(got)
	}
}

func TestWhatNeverEnters(t *testing.T) {
	dir, invalid, unmerged := t.TempDir(), point("job", 1), point("job", 2)
	invalid.Verdict.Valid, unmerged.Labels[result.LabelStage] = false, result.PreMerge
	if added := must(add(dir, invalid, unmerged)); len(added.Invalid) != 1 || len(added.Unmerged) != 1 || len(must(listFiles(dir))) > 0 {
		t.Errorf("%+v", added)
	}
}

func TestAChangedConfigKeepsItsSeriesAndIsNamed(t *testing.T) {
	dir, before, after := t.TempDir(), point("job", 1), point("job", 2)
	before.Provenance.Settings, after.Provenance.Settings = map[string]string{"tp": "8", "mtp": "1"}, map[string]string{"tp": "4"}
	must(add(dir, before))
	if notes := must(add(dir, after)).Notes; len(notes) != 1 || !strings.HasSuffix(notes[0], "mtp: 1 -> unset; tp: 8 -> 4") {
		t.Error(notes)
	}
}

func TestDamageIsNamedAndNothingIsRewritten(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"checksum":   func(data []byte) []byte { return bytes.Replace(data, []byte("1001"), []byte("1901"), 1) },
		"is corrupt": func(data []byte) []byte { return data[:len(data)-20] },
		"the header": func([]byte) []byte { return nil },
		"upgrade":    func(data []byte) []byte { return bytes.Replace(data, []byte(`history":1`), []byte(`history":2`), 1) },
	} {
		dir := t.TempDir()
		must(add(dir, point("job", 1)))
		path := must(listFiles(dir))[0]
		damaged := damage(must(os.ReadFile(path)))
		must(0, os.WriteFile(path, damaged, 0o666))
		if _, err := add(dir, point("job", 2)); err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
		if len(must(listFiles(dir))) != 1 || !bytes.Equal(must(os.ReadFile(path)), damaged) {
			t.Errorf("%s: the history was changed", name)
		}
	}
	if _, err := Open(filepath.Join(t.TempDir(), "none")); !errors.Is(err, ErrMissing) {
		t.Error(err)
	}
}

func TestGitsLineEndsAndStrayFilesDoNoHarm(t *testing.T) {
	dir := t.TempDir()
	must(add(dir, point("job", 1)))
	path := must(listFiles(dir))[0]
	must(0, os.Mkdir(filepath.Join(dir, ".git"), 0o777))
	must(0, os.WriteFile(path, bytes.ReplaceAll(must(os.ReadFile(path)), []byte("\n"), []byte("\r\n")), 0o666))
	for _, name := range []string{"README.md", ".half-written.jsonl123", ".git/x.json"} {
		must(0, os.WriteFile(filepath.Join(dir, name), []byte("{"), 0o666))
	}
	if got := throughputs(must(Open(dir)), jobKey); len(got) != 1 {
		t.Error(got)
	}
}

// Every later release must pass this, with testdata/format1 unchanged.
func TestFormat1StillOpens(t *testing.T) {
	h := must(Open("testdata/format1"))
	key := Key{"model-vllm/isl1024_osl128_con8", "h200", DefaultBranch}
	if diff := cmp.Diff([]float64{1000, 800}, throughputs(h, key)); diff != "" {
		t.Error(diff)
	}
	s := h.Find(key)
	if e, a := s.Entries[1], s.Acceptances[0]; e.Commit != "def" || h.Settings(e.Config)["num_prompts"] != "80" || a.Reason != "a slower kernel" || a.Runs[0] != e.ID {
		t.Errorf("%+v", s)
	}
	// Ids are part of the format, or a file that is added again would count twice.
	if added := must(h.newContent(must(results.Read("testdata/added.json")).Points, Place{}), nil); len(added.points) > 0 {
		t.Errorf("%+v", added)
	}
}

func FuzzParse(f *testing.F) {
	for _, path := range must(listFiles("testdata/format1")) {
		_, body, _ := strings.Cut(string(must(os.ReadFile(path))), "\n")
		f.Add(body + `{"type":"of a later release"}`)
	}
	f.Fuzz(func(t *testing.T, body string) {
		var c content
		if c.parse("f", fmt.Appendf(nil, "{\"plateau_history\":1,\"crc32\":%d}\n%s", crc32.ChecksumIEEE([]byte(body)), body)) != nil {
			return
		}
		h := empty("")
		h.take(c)
		for _, key := range h.Keys() {
			if len(throughputs(h, key)) == 0 {
				t.Errorf("%v is empty", key)
			}
		}
	})
}
