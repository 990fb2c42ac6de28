package genonly

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"plateau/internal/dialect/pyjson"
	"plateau/internal/iterlog"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/steps"
	"plateau/internal/store"
)

// python spells a value as pandas does in a CSV file.
func python(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case bool:
		return map[bool]string{true: "True", false: "False"}[v]
	}
	return string(pyjson.Append(nil, value))
}

// rounded scales first, as NumPy does, which decides a tie.
func rounded(value float64, decimals int) float64 {
	return math.RoundToEven(value*math.Pow10(decimals)) / math.Pow10(decimals)
}

// line needs no quotes: no cell has a comma, or any text of a user's.
func line(cells ...any) string {
	texts := make([]string, len(cells))
	for i, value := range cells {
		texts[i] = python(value)
	}
	return strings.Join(texts, ",") + "\n"
}

func writeTable[Row any](w io.Writer, header string, rows []Row, text func(Row) string) error {
	table := bufio.NewWriter(w)
	_, _ = table.WriteString(header + "\n") // an error stays until the end
	for _, row := range rows {
		_, _ = table.WriteString(text(row))
	}
	return table.Flush()
}

// measured leaves out the points without step times.
func measured(all []Scored) []Scored {
	return slices.DeleteFunc(slices.Clone(all), func(s Scored) bool { return !s.HasFigures() })
}

var errNoSteps = errors.New("this format is for step times, and no point has any")

// flaw is why a point must not pass for a measurement, or empty.
func (s *Scored) flaw() string {
	if !s.Verdict.Valid {
		return s.Verdict.Reasons[0].Code
	} else if s.Simulated {
		return result.BasisSimulated
	}
	return ""
}

// WriteSummary writes the CSV script's table for points under its rule, and otherwise the wide-EP script's.
// If a point is invalid or simulated, one more column says so.
func WriteSummary(w io.Writer, all []Scored) error {
	if all = measured(all); len(all) == 0 {
		return errNoSteps
	}
	var rows [][]any
	forCSVScript, more := all[0].Steps.Rule == result.RuleInferenceXCSV, ""
	if slices.ContainsFunc(all, func(s Scored) bool { return s.flaw() != "" }) {
		more = ",invalid"
	}
	for i, s := range all {
		m, decode, concurrency := s.Metrics, s.Deployment.Group(spec.Decode), s.Workload.Concurrency
		perUser, perGPU, total := m["token_equivalent_throughput_per_user"], m["token_equivalent_output_throughput_per_gen_gpu"], m["token_equivalent_output_throughput"]
		if total == 0 {
			return fmt.Errorf("%s: the table is in tokens, and needs a config and an acceptance length: give --acceptance-length", s.Job)
		}
		if forCSVScript {
			name := fmt.Sprintf("ctx%d_gen%d_%s%d_c%d_mtp%d", cmp.Or(s.prefillWorkers, s.Deployment.Group(spec.Prefill).Count, 1), decode.Count, parallelism(decode), decode.TP, concurrency, decode.MTP)
			rows = append(rows, []any{name, concurrency, decode.MTP, decode.TP, decode.AttentionDP, decode.EPLBSlots,
				rounded(perUser, 2), rounded(perGPU, 2), rounded(total, 2), rounded(m[steps.MeanStepTime], 3), s.Steps.Kept})
		} else {
			name := fmt.Sprintf("%s_%d_eplb%d_mtp%d", parallelism(decode), decode.TP, decode.EPLBSlots, decode.MTP)
			rows = append(rows, []any{name, concurrency, perUser, perGPU, total, m[steps.MeanStepTime] / 1000, s.Steps.Kept})
		}
		if more != "" {
			rows[i] = append(rows[i], s.flaw())
		}
	}
	text := func(row []any) string { return line(row...) }
	if forCSVScript {
		slices.SortStableFunc(rows, func(a, b []any) int { return cmp.Compare(b[6].(float64), a[6].(float64)) })
		return writeTable(w, "config,concurrency,mtp,tp,adp,eplb,tps_per_user,output_tps_per_gen_gpu,output_tput,avg_itertime_ms,num_iters"+more, rows, text)
	}
	slices.SortStableFunc(rows, func(a, b []any) int {
		return cmp.Or(cmp.Compare(a[0].(string), b[0].(string)), cmp.Compare(a[1].(int), b[1].(int)))
	})
	return writeTable(w, "name,concurrency,throughput_per_user,throughput_per_gpu,output_throughput,elapsed_time_avg,number_iters"+more, rows, text)
}

// writeRows lists a worker's kept rows as the wide-EP script does. Its last column is the rank's tokens over the time.
func (s *Scored) writeRows(w io.Writer, worker int) error {
	type row struct {
		iter int
		text string
	}
	var rows []row
	err := s.rows.EachKept(worker, func(r *iterlog.Row) {
		seconds, _ := r.Host.In(iterlog.Seconds) // a kept row has one
		rate := 0.0
		if seconds > 1e-12 {
			rate = float64(r.GenerationTokens) / seconds
		}
		rows = append(rows, row{r.Iter, line(s.Workload.Concurrency, r.Iter, r.GlobalRank, r.Rank, r.RankFetched, r.Fetched, seconds, r.Timestamp(),
			r.Scheduled, r.ContextRequests, r.ContextTokens, r.GenerationTokens, rate)})
	})
	if err != nil {
		return err
	}
	slices.SortStableFunc(rows, func(a, b row) int { return a.iter - b.iter })
	return writeTable(w, "concurrency,iter,global_rank,rank,current_requests,total_requests,elapsed_time,timestamp,"+
		"num_scheduled_requests,num_ctx_requests,num_ctx_tokens,num_generation_tokens,throughput_per_user", rows, func(r row) string { return r.text })
}

// WriteTables saves the CSV files of the points' rules, and returns the summaries' paths. They go where
// upstream's scripts put them or, if a folder is given, into it; a run of plateau's is never written to.
// Under a rule whose script writes none, many points get wide-EP's summary, named for the rule.
func (f *Found) WriteTables(all []Scored, folder string) (summaries []string, err error) {
	root, prefix := f.root, ""
	if f.isPrefix {
		root, prefix = filepath.Split(f.root)
	}
	for _, rule := range result.Rules {
		ruled := slices.DeleteFunc(measured(all), func(s Scored) bool {
			return s.Steps.Rule != rule || s.Metrics["token_equivalent_output_throughput"] == 0 || s.Ours && folder == ""
		})
		name, scripts := map[string]string{result.RuleInferenceXCSV: "gen_only_perf.csv", result.RuleWideEP: prefix + "_iterlog.csv"}[rule]
		if len(ruled) == 0 || len(ruled) == 1 && !scripts && folder == "" {
			continue
		}
		path := filepath.Join(cmp.Or(folder, root), cmp.Or(name, rule+"_iterlog.csv"))
		err = store.Deliver(path, false, func(w io.Writer) error { return WriteSummary(w, ruled) })
		for i := 0; i < len(ruled) && err == nil && rule == result.RuleWideEP; i++ {
			err = ruled[i].saveRows(folder)
		}
		if err != nil {
			return summaries, err
		}
		summaries = append(summaries, path)
	}
	return summaries, nil
}

func (s *Scored) saveRows(folder string) error {
	for worker, log := range s.rows.Files() {
		dir, name := filepath.Dir(log), plainName(log)
		if folder != "" {
			dir = filepath.Join(folder, s.Job, fmt.Sprintf("concurrency_%d", s.Workload.Concurrency))
		}
		path := filepath.Join(dir, strings.TrimSuffix(name, filepath.Ext(name))+".csv")
		if path == filepath.Clean(log) {
			return fmt.Errorf("%s would be replaced by the table of its own rows", log)
		}
		if err := store.Deliver(path, false, func(w io.Writer) error { return s.writeRows(w, worker) }); err != nil {
			return err
		}
	}
	return nil
}
