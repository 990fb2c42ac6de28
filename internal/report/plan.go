package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"plateau/internal/plan"
	"plateau/internal/workload"
)

// Plan writes each job's processes and loads.
func Plan(w io.Writer, p *plan.Plan) {
	for i, job := range p.Jobs {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "%s: %s on %s, %s, %s\n", job.ID, job.Client.Model, job.Engine, counted(job.Nodes, "node"), counted(job.GPUsUsed, "GPU"))
		for _, process := range job.Processes {
			fmt.Fprintf(w, "%s: %s\n", process.Name, commandLine(process.Argv))
		}
		rows := [][]string{{"load", "dataset", "ISL", "OSL", "concurrency", "req/s", "warm-up", "requests"}}
		for _, l := range job.Loads {
			rows = append(rows, []string{
				l.Name, l.Traffic.Dataset,
				cmp.Or(workload.Range(l.Traffic.ISL).String(), absent), cmp.Or(workload.Range(l.Traffic.OSL).String(), absent),
				number(float64(l.Concurrency), absent), number(l.Rate, absent), strconv.Itoa(l.Warmup), number(float64(l.NumPrompts), "all"),
			})
		}
		writeTable(w, rows)
	}
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func number(value float64, ifZero string) string {
	if value == 0 {
		return ifZero
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}

// commandLine quotes an argv as a shell would need it.
func commandLine(argv []string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		var err error
		if words[i], err = syntax.Quote(arg, syntax.LangBash); err != nil {
			words[i] = strconv.Quote(arg)
		}
	}
	return strings.Join(words, " ")
}
