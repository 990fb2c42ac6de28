package page

import (
	"encoding/base64"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	rt "plateau/internal/report/reporttest"
	"plateau/internal/result"
	"plateau/internal/score"
	"plateau/internal/store"
	"plateau/internal/testenv"
)

// campaign is 3,000 points: 300 jobs of ten loads, over five models and ten kinds of hardware. Each has
// all of a scored point's metrics, and as many settings as a disaggregated job.
func campaign() (points []result.Point) {
	random := rand.New(rand.NewPCG(1, 2))
	scored, _ := score.Serving(rt.Trace(40, 1))
	for job := range 300 {
		settings := map[string]string{}
		for i := range 60 {
			settings[fmt.Sprintf("workers.decode.options.setting_%d", i)] = fmt.Sprint(1 << random.IntN(12))
		}
		for concurrency := 1; concurrency <= 512; concurrency *= 2 {
			perUser := (50 + 100*random.Float64()) / math.Sqrt(float64(concurrency))
			p := rt.Point(fmt.Sprint("job", job), concurrency, perUser, perUser*float64(concurrency)/8)
			p.Provenance.Model, p.Provenance.GPU, p.Provenance.Settings = fmt.Sprint("model", job/60), fmt.Sprint("gpu", job%10), settings
			p.Provenance.StartedAt = time.Unix(1_800_000_000, random.Int64N(1e15))
			for name, value := range scored {
				if _, set := p.Metrics[name]; !set {
					p.Metrics[name] = value * (1 + random.Float64())
				}
			}
			points = append(points, p)
		}
	}
	return points
}

// storedCampaign is a run in which each point has curves of its own.
func storedCampaign(tb testing.TB) *store.Run {
	run := rt.Run(tb)
	for job, points := range slices.Collect(slices.Chunk(campaign(), 10)) {
		attempt, err := run.NewAttempt(points[0].Job)
		for i := 0; i < len(points) && err == nil; i++ {
			err = attempt.SavePoint(i, &points[i], rt.Trace(200, uint64(10*job+i)), nil)
		}
		if err != nil {
			tb.Fatal(err)
		}
	}
	return run
}

func sizeOf(tb testing.TB, path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		tb.Fatal(err)
	}
	return info.Size()
}

func TestThreeThousandPointsStayUnderFiveMegabytes(t *testing.T) {
	// Storing them all takes long, so a few blocks are given the share of 3,000 and stand for the rest.
	const sampled = 2 * blockSize
	points := campaign()
	details := make([]detail, sampled)
	for i := range details {
		details[i] = detail{Point: points[i], Sketch: score.Sketch(rt.Trace(200, uint64(i)))}
		details[i].Sketch.Coarsen(shareOf(len(points)))
	}
	with, _ := pack(blockOf(details))
	for i := range details {
		details[i].Sketch = nil
	}
	without, _ := pack(blockOf(details))
	curves := base64.StdEncoding.EncodedLen(len(with)-len(without)) * len(points) / sampled
	if size := sizeOf(t, pageOf(t, points...)) + int64(curves); curves <= 0 || size > 5e6 {
		t.Errorf("the page has %d bytes, %d of them in curves", size, curves)
	}
}

// BenchmarkThreeThousandPoints reads a run and writes its page, and then opens that until the frontier is painted.
func BenchmarkThreeThousandPoints(b *testing.B) {
	run := storedCampaign(b)
	path := filepath.Join(run.Dir, File)
	write := func(b *testing.B) {
		if err := WriteRun(run); err != nil {
			b.Fatal(err)
		}
	}
	write(b)
	b.Run("write", func(b *testing.B) {
		for b.Loop() {
			write(b)
		}
		b.ReportMetric(float64(sizeOf(b, path))/1e6, "MB")
	})
	oneModel := campaign()
	for i := range oneModel {
		oneModel[i].Provenance.Model = "model"
	}
	for name, path := range map[string]string{"draw": path, "draw_all_on_one_chart": pageOf(b, oneModel...)} {
		b.Run(name, func(b *testing.B) {
			tab := chromium.Tab(b)
			for b.Loop() {
				tab.Open(path)
			}
		})
	}
}

// BenchmarkMillionRequests has the cost of a point's curves, which is paid once as the point is stored.
func BenchmarkMillionRequests(b *testing.B) {
	trace := rt.Trace(1_000_000, 1)
	run := rt.Run(b, trace)
	b.Run("sketch", func(b *testing.B) {
		for b.Loop() {
			score.Sketch(trace)
		}
	})
	b.Run("write", func(b *testing.B) {
		for b.Loop() {
			if err := WriteRun(run); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(sizeOf(b, filepath.Join(run.Dir, File)))/1e6, "MB")
	})
}

func TestAPagesSizeDoesNotFollowTheRequests(t *testing.T) {
	few, many := saved(t, &Report{Set: rt.Read(t, rt.Run(t, rt.Trace(200, 1)).Dir)}), saved(t, &Report{Set: rt.Read(t, rt.Run(t, rt.Trace(20_000, 1)).Dir)})
	if growth := sizeOf(t, many) - sizeOf(t, few); growth > 1000 {
		t.Errorf("a hundred times the requests add %d bytes", growth)
	}
}

func TestCurvesComeFromTheRecordsWhereTheSketchIsGone(t *testing.T) {
	p := &rt.Read(t, rt.Run(t, rt.Trace(200, 1)).Dir).Points[0]
	stored := detailOf(p, nil, 600)
	if err := os.Remove(filepath.Join(p.Stored.Dir, "sketch.json")); err != nil {
		t.Fatal(err)
	}
	if again := detailOf(p, nil, 600); again.Sketch == nil || !cmp.Equal(again.Sketch, stored.Sketch) {
		t.Errorf("got %v, want %v", again.Sketch, stored.Sketch)
	}
}

func TestCoarseningKeepsTheTotalAndTheWorstLag(t *testing.T) {
	sum := func(values []float64) (total float64) {
		for _, v := range values {
			total += v / float64(len(values))
		}
		return total
	}
	testenv.Property(t, func(t *rapid.T) {
		s, share := score.Sketch(rt.Trace(rapid.IntRange(1, 200).Draw(t, "requests"), 1)), rapid.IntRange(15, 600).Draw(t, "share")
		output, lag := sum(s.OutputThroughput), slices.Max(s.SendLagMs)
		s.Coarsen(share)
		if len(s.InFlight) > share || math.Abs(sum(s.OutputThroughput)/output-1) > 0.005 || math.Abs(slices.Max(s.SendLagMs)/lag-1) > 0.005 {
			t.Fatalf("from a mean of %v and a lag of %v to %+v", output, lag, s)
		}
	})
}

func TestThinningKeepsEveryStall(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		steps := make([]result.Step, rapid.IntRange(2, 3000).Draw(t, "steps"))
		for i := range steps {
			steps[i] = result.Step{Iter: i, Ms: 10 + float64(i%7)}
		}
		stall := rapid.IntRange(1, len(steps)-1).Draw(t, "stall")
		steps[0].Dropped, steps[stall].Ms = result.DropWarmup, 500
		rows := thinSteps(steps, 20)
		if len(rows) != 2 || rows[0].Count != 1 || rows[1].Count != len(steps)-1 || len(rows[1].Shown) > 40 || !slices.Contains(rows[1].Shown, [2]float64{float64(stall), 500}) {
			t.Fatalf("%+v", rows)
		}
	})
}

func TestARepeatIsNarrowedAndWritesElsewhere(t *testing.T) {
	for command, want := range map[string]string{
		"plateau run a.yaml --out=old --job x --job=y --emit dir --on slurm": "plateau run a.yaml --on slurm --job 'a job'",
		"plateau bench --out old --model $(m)":                               `plateau bench --model \$\(m\)`,
		"":                                                                   "",
	} {
		if got := repeating(strings.Fields(command), "a job"); got != want {
			t.Errorf("%s is repeated by %s, want %s", command, got, want)
		}
	}
}
