package export_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"

	"plateau/internal/report/export"
	rt "plateau/internal/report/reporttest"
	"plateau/internal/result"
	"plateau/internal/results"
	"plateau/internal/testenv"
)

func written(t rapid.TB, write func(io.Writer) error) *bytes.Reader {
	var out bytes.Buffer
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return bytes.NewReader(out.Bytes())
}

func text(t rapid.TB, write func(io.Writer, *results.Set) error, points ...result.Point) string {
	all, _ := io.ReadAll(written(t, func(w io.Writer) error { return write(w, rt.Set("file", points...)) }))
	return string(all)
}

func csvRows(t rapid.TB, sheet *export.Sheet) (rows []map[string]string) {
	lines, err := csv.NewReader(written(t, sheet.CSV)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range lines[1:] {
		row := map[string]string{}
		for i, name := range lines[0] {
			row[name] = line[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func jsonRows[T any](t rapid.TB, sheet *export.Sheet) (rows []T) {
	for lines := json.NewDecoder(written(t, sheet.JSONLines)); lines.More(); {
		var row T
		if err := lines.Decode(&row); err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}

func parquetRows[T any](t rapid.TB, sheet *export.Sheet) []T {
	file := written(t, sheet.Parquet)
	rows, err := parquet.Read[T](file, file.Size())
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func TestEveryFormatReadsBackAsThePoints(t *testing.T) {
	type row struct {
		Job   string   `json:"job" parquet:"job,optional"`
		Valid bool     `json:"valid" parquet:"valid,optional"`
		TTFT  *float64 `json:"p99_ttft_ms" parquet:"p99_ttft_ms,optional"`
	}
	// A Parquet writer is costly to set up, so one file takes the points of all cases.
	var allPoints []result.Point
	var allRows []row
	testenv.Property(t, func(t *rapid.T) {
		points, want := []result.Point{rt.Point("first", 1, 1, 1)}, []row{{"first", true, new(10.0)}}
		for _, name := range rapid.SliceOfN(rapid.StringMatching(`[a-z][a-z,;"\n é=]{0,6}`), 0, 5).Draw(t, "jobs") {
			p, r := rt.Point(name, 1, 1, 1), row{name, rapid.Bool().Draw(t, "valid"), rapid.Ptr(rapid.Float64Range(-1e9, 1e9), true).Draw(t, "ttft")}
			delete(p.Metrics, "p99_ttft_ms")
			if p.Verdict.Valid = r.Valid; r.TTFT != nil {
				p.Metrics["p99_ttft_ms"] = *r.TTFT
			}
			points, want = append(points, p), append(want, r)
		}
		sheet := export.Points(rt.Set("file", points...))
		var fromCSV []row
		for _, cells := range csvRows(t, sheet) {
			r := row{Job: cells["job"], Valid: cells["valid"] == "true"}
			if ms, err := strconv.ParseFloat(cells["p99_ttft_ms"], 64); err == nil {
				r.TTFT = &ms
			}
			fromCSV = append(fromCSV, r)
		}
		for format, got := range map[string][]row{"csv": fromCSV, "jsonl": jsonRows[row](t, sheet)} {
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s: %s", format, diff)
			}
		}
		allPoints, allRows = append(allPoints, points...), append(allRows, want...)
	})
	if diff := cmp.Diff(allRows, parquetRows[row](t, export.Points(rt.Set("file", allPoints...)))); diff != "" {
		t.Errorf("parquet: %s", diff)
	}
}

func TestARowSaysHowItsPointStands(t *testing.T) {
	odd := rt.Qualified(rt.Point("d", 1, 1, 1), result.BasisSimulated)
	odd.Metrics["job"], odd.Labels = 7, map[string]string{"team": "x"}
	rows := csvRows(t, export.Points(rt.Set("file", rt.Point("a", 1, 9, 9), rt.Point("b", 1, 5, 5), rt.Invalid(rt.Point("c", 1, 99, 99), "3 failed"), odd)))
	var got []string
	for _, r := range rows {
		got = append(got, strings.Join([]string{r["job"], r["frontier"], r["simulated"], r["reasons"], r["label_team"], r["metric_job"]}, ","))
	}
	if diff := cmp.Diff([]string{"a,true,false,,,", "b,false,false,,,", "c,false,false,requests_failed: 3 failed,,", "d,true,true,,x,7"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestFormulasStayTextInASpreadsheet(t *testing.T) {
	for _, formula := range []string{"=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1+1", " =1+1"} {
		p := rt.Point(formula, 1, 1, 1)
		p.Metrics[formula], p.Labels = -3, map[string]string{"note": formula}
		sheet := export.Points(rt.Set(formula, p))
		row := csvRows(t, sheet)[0]
		if kept := "'" + formula; row["job"] != kept || row["source"] != kept || row["label_note"] != kept || row[kept] != "-3" {
			t.Errorf("%q became %q", formula, row)
		}
		if got := jsonRows[map[string]any](t, sheet)[0]["job"]; got != formula {
			t.Errorf("JSON Lines changed %q to %q", formula, got)
		}
	}
}

func TestRequestsHaveTheirRecords(t *testing.T) {
	type row struct {
		Index   int      `json:"index" parquet:"index,optional"`
		TTFT    *float64 `json:"ttft_ms" parquet:"ttft_ms,optional"`
		Failure string   `json:"failure_message" parquet:"failure_message,optional"`
		Gaps    []int64  `json:"gaps_us" parquet:"gaps_us,list"`
	}
	trace := rt.Trace(20, 1)
	trace.Records[3].Failure, trace.Records[3].GapsUs = &result.Finding{Code: result.FailCut, Message: "=cut"}, nil
	var want []row
	for i, r := range trace.Records {
		want = append(want, row{Index: i, TTFT: new(float64(r.FirstTokenNs-r.SentNs) / 1e6)})
		for _, gap := range r.GapsUs {
			want[i].Gaps = append(want[i].Gaps, int64(gap))
		}
	}
	want[3].TTFT, want[3].Failure = nil, "=cut"
	set := rt.Read(t, rt.Run(t, trace).Dir)
	sheet := export.Requests(set.Points)
	for format, got := range map[string][]row{"jsonl": jsonRows[row](t, sheet), "parquet": parquetRows[row](t, sheet)} {
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s: %s", format, diff)
		}
	}
	if rows := csvRows(t, sheet); len(rows) != 20 || rows[3]["failure_message"] != "'=cut" || rows[3]["ttft_ms"] != "" {
		t.Errorf("csv: %v", rows)
	}

	set.Points[0].Stability = &result.Stability{WarmupRequests: 2, MeasuredRequests: 3}
	var measured []string
	for _, r := range csvRows(t, sheet) {
		if r["measured"] == "true" {
			measured = append(measured, r["index"])
		}
	}
	if got := strings.Join(measured, " "); got != "2 4 5" {
		t.Errorf("requests %s are marked as measured", got)
	}

	if err := os.Truncate(filepath.Join(set.Points[0].Stored.Dir, "records.jsonl.zst"), 100); err != nil {
		t.Fatal(err)
	}
	if err := sheet.CSV(io.Discard); !errors.Is(err, export.ErrUnreadable) || !strings.Contains(err.Error(), "records.jsonl.zst:") {
		t.Errorf("cut records gave %v", err)
	}
}

func TestMarkdownHasATableForEachKind(t *testing.T) {
	got := text(t, export.Markdown, rt.Point("a_b", 1, 9, 9), rt.Invalid(rt.Point("x|<b>", 2, 5, 5), "see [this](x)\nnow"), rt.Qualified(rt.StepPoint("g", 8, 10), result.BasisSimulated))
	want := `### Serving

| job | load | output, tok/s | per GPU, tok/s | per user, tok/s | TTFT, p99 ms | TPOT, mean ms | E2E, mean ms | status |
| --- | --- | --: | --: | --: | --: | --: | --: | --- |
| a_b | con1 | 72.0 | 9.00 | 9.00 | 10.0 | 111 | 11111 | **frontier** |
| x\|\<b\> | con2 | 40.0 | 5.00 | 5.00 | 20.0 | 200 | 20000 | INVALID |

- Invalid: x\|\<b\>/con2: requests_failed: see \[this\](x) now

### Gen-only

| job | load | step, mean ms | per gen GPU, steps/s | per gen GPU, equiv tok/s | per user, equiv tok/s | status |
| --- | --- | --: | --: | --: | --: | --- |
| g | con8 | 10.0 | 100 | 200 | 200 | **frontier**, simulated, acceptance assumed |

Simulated figures predict no hardware. Those here (1 of 3 points) are marked, and share no frontier with real ones.
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

type picture struct {
	Lines []struct {
		Points string `xml:"points,attr"`
	} `xml:"g>polyline"`
	Titles []string `xml:"g>circle>title"`
	Texts  []string `xml:"g>text"`
	Note   string   `xml:"text"`
}

func svg(t rapid.TB, points ...result.Point) (p picture) {
	drawn := text(t, export.SVG, points...)
	if err := xml.Unmarshal([]byte(drawn), &p); err != nil || strings.Contains(drawn, "NaN") || strings.Contains(drawn, "Inf") {
		t.Fatalf("%v in %s", err, drawn)
	}
	return p
}

func TestThePictureJoinsOnlyTheFrontier(t *testing.T) {
	p := svg(t, rt.Point(rt.Markup, 1, 70, 100), rt.Point("b", 2, 30, 50), rt.Point("c", 4, 20, 700), rt.Invalid(rt.Point("d", 8, 99, 999), "no"), rt.Qualified(rt.Point("e", 1, 5, 5), result.BasisSimulated))
	// The axes end at 80 and 800, on a plot that runs from 96 to 828 across and from 456 to 56 up.
	if len(p.Lines) != 2 || p.Lines[0].Points != "279.0,106.0 736.5,406.0 " || len(p.Titles) != 4 || !strings.HasPrefix(p.Titles[0], rt.Markup) {
		t.Errorf("%+v", p)
	}
	for _, phrase := range []string{"1000 ÷ mean TPOT", "c at 4", "simulated", "Left out as invalid or for lack of these figures: 1 point"} {
		if !strings.Contains(strings.Join(p.Texts, "\n"), phrase) {
			t.Errorf("the picture lacks %q: %q", phrase, p.Texts)
		}
	}
	if p := svg(t); !strings.HasPrefix(p.Note, "No valid point") {
		t.Errorf("without points: %+v", p)
	}
}

func TestThePictureTakesAnyFiguresAndNames(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		size := rapid.Float64Range(1e-300, 1e300)
		if p := svg(t, rt.Point(rapid.StringMatching(`[^A-Z]*`).Draw(t, "job"), 1, size.Draw(t, "x"), size.Draw(t, "y"))); len(p.Titles) != 1 {
			t.Fatalf("%+v", p)
		}
	})
}

func BenchmarkRequests(b *testing.B) {
	const requests = 100_000
	sheet := export.Requests(rt.Read(b, rt.Run(b, rt.Trace(requests, 1)).Dir).Points)
	for name, write := range map[string]func(io.Writer) error{"csv": sheet.CSV, "jsonl": sheet.JSONLines, "parquet": sheet.Parquet} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := write(io.Discard); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(requests*float64(b.N)/b.Elapsed().Seconds(), "requests/s")
		})
	}
}
