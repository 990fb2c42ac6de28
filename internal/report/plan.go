package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/tidwall/gjson"

	"plateau/internal/engine"
	"plateau/internal/plan"
	"plateau/internal/search"
	"plateau/internal/workload"
)

// detailedJobs is the most jobs whose processes and loads are all shown.
const detailedJobs = 3

// Plan writes a table of the jobs, the site's facts with their origins and, for a few jobs, all else.
func Plan(w io.Writer, p *plan.Plan) {
	rows, total := [][]string{{"job", "mode", "nodes", "GPUs", "used", "points", "time limit", "GPU-hours"}}, 0.0
	for i := range p.Jobs {
		job := &p.Jobs[i]
		rows, total = append(rows, []string{
			job.ID, job.Mode, strconv.Itoa(job.Nodes), strconv.Itoa(job.TotalGPUs), strconv.Itoa(job.GPUsUsed),
			strconv.Itoa(len(job.Loads)), job.TimeLimit().String(), fmt.Sprintf("%.1f", job.GPUHours()),
		}), total+job.GPUHours()
	}
	if len(p.Jobs) > 1 {
		rows = append(rows, []string{fmt.Sprintf("%d jobs", len(p.Jobs)), "", "", "", "", "", "", fmt.Sprintf("%.1f", total)})
	}
	Table(w, rows)

	for i := range p.Jobs {
		job := &p.Jobs[i]
		if i == 0 || !maps.Equal(job.Origins, p.Jobs[i-1].Origins) && len(p.Jobs) <= detailedJobs {
			writeSite(w, job)
		}
		if len(p.Jobs) <= detailedJobs {
			writeDetails(w, job)
		}
	}
	if len(p.Jobs) > detailedJobs {
		fmt.Fprintln(w, "\n--job ID shows one job's processes and loads.")
	}
}

func writeSite(w io.Writer, job *plan.Job) {
	site, _ := json.Marshal(job.Site) // plain values always encode
	if len(job.Origins) > 0 {
		fmt.Fprintln(w)
	}
	for _, key := range slices.Sorted(maps.Keys(job.Origins)) {
		var values []string
		for _, value := range gjson.GetBytes(site, key).Array() {
			values = append(values, value.String())
		}
		fmt.Fprintf(w, "%-14s %s  (%s)\n", key+":", strings.Join(values, " "), job.Origins[key])
	}
}

func writeDetails(w io.Writer, job *plan.Job) {
	fmt.Fprintf(w, "\n%s: %s on %s", job.ID, job.Client.Model, job.Engine)
	if job.Gate > 0 {
		fmt.Fprintf(w, ", behind a fill gate of %d", job.Gate)
	}
	if job.Segment > 0 {
		fmt.Fprintf(w, ", in segments of %d", job.Segment)
	}
	fmt.Fprintln(w)
	for _, change := range job.Rehearsal {
		fmt.Fprintln(w, "rehearsal:", change)
	}
	names := plan.Binding{Dir: "JOB", Plateau: "plateau"}
	for node := range job.Nodes {
		names.Hosts = append(names.Hosts, fmt.Sprintf("node%d", node))
	}
	for _, process := range job.Bound(names).Processes {
		fmt.Fprintf(w, "%s on %s: %s\n", process.Name, placement(process.Placement), shellquote.Join(process.Argv...))
	}
	rows := [][]string{{"load", "dataset", "ISL", "OSL", "concurrency", "req/s", "warm-up", "requests"}}
	for _, l := range job.Loads {
		concurrency, rate, requests := number(float64(l.Concurrency), absent), number(l.Rate, absent), number(float64(l.NumPrompts), "all")
		if l.Search != nil && l.Search.Of == search.Rate {
			rate = "auto"
		} else if l.Search != nil {
			concurrency = "auto"
		}
		if l.UntilStable != nil {
			requests = "until stable"
		}
		rows = append(rows, []string{
			l.Name, l.Traffic.Dataset,
			cmp.Or(workload.Range(l.Traffic.ISL).String(), number(float64(l.ISL), absent)), cmp.Or(workload.Range(l.Traffic.OSL).String(), number(float64(l.OSL), absent)),
			concurrency, rate, strconv.Itoa(l.Warmup), requests,
		})
	}
	Table(w, rows)
}

// placement puts neighbouring nodes with the same GPUs together, as in node1-4 GPUs 0,1,2,3.
func placement(shares []engine.Share) string {
	var runs []string
	for len(shares) > 0 {
		first, n := shares[0], 1
		for n < len(shares) && slices.Equal(shares[n].GPUs, first.GPUs) {
			n++
		}
		run := fmt.Sprintf("node%d", first.Node)
		if n > 1 {
			run += fmt.Sprintf("-%d", shares[n-1].Node)
		}
		if len(first.GPUs) > 0 {
			run += " GPUs " + plan.Devices(first.GPUs)
		}
		runs, shares = append(runs, run), shares[n:]
	}
	return strings.Join(runs, " and ")
}

func number(value float64, ifZero string) string {
	if value == 0 {
		return ifZero
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}
