// Package slurm writes the batch script of a job.
package slurm

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"plateau/internal/plan"
)

// Script asks for a job's allocation, and in it calls plateau again: in the folder cwd, with the given
// arguments. The run and Slurm's own log go into dir.
func Script(job *plan.Job, cwd string, argv []string, dir string) string {
	var script strings.Builder
	script.WriteString("#!/usr/bin/env bash")
	for _, option := range Options(job, dir) {
		if strings.HasPrefix(option, "-") { // anything else is the value of the option before
			script.WriteString("\n#SBATCH")
		}
		if strings.ContainsAny(option, " \t\"'#\\") {
			option = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(option) + `"`
		}
		script.WriteString(" " + option)
	}
	argv = append(slices.Clone(argv), "--job", job.ID, "--on", "slurm", "--out")
	fmt.Fprintf(&script, "\n\ncd %s || exit\nexec %s %s\"$SLURM_JOB_ID\"\n", shellquote.Join(cwd), shellquote.Join(argv...), shellquote.Join(filepath.Join(dir, "run-")))
	return script.String()
}

// Options are sbatch's for a job. The site's own come last, and so win.
func Options(job *plan.Job, dir string) (options []string) {
	site, perNode := &job.Site, job.TotalGPUs/job.Nodes
	add := func(name string, value any) {
		if value != "" && value != 0 {
			options = append(options, fmt.Sprintf("--%s=%v", name, value))
		}
	}
	add("partition", site.Partition)
	add("account", site.Account)
	add("time", job.TimeLimit())
	add("job-name", cmp.Or(site.JobName, job.ID))
	add("nodes", job.Nodes)
	add("ntasks", job.TotalGPUs)
	add("ntasks-per-node", perNode)
	add("segment", job.Segment)
	asksForGPUs := func(arg string) bool { return strings.HasPrefix(arg, "--gres") || strings.HasPrefix(arg, "--gpus") }
	if (site.RequestGPUs == nil || *site.RequestGPUs) && !slices.ContainsFunc(site.Sbatch, asksForGPUs) {
		add("gpus-per-node", perNode)
	}
	add("output", filepath.Join(strings.ReplaceAll(dir, "%", "%%"), "slurm-%j.out"))
	return append(options, site.Sbatch...)
}
