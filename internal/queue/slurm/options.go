package slurm

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"plateau/internal/plan"
)

// Options are sbatch's for a job, with Slurm's log in dir, or nowhere. The site's own come last, and so win.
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
	if asksForGPUs(job) {
		add("gpus-per-node", perNode)
	}
	if dir == "" { // a job fails at once, with no word, if its node cannot yet see the log's folder
		add("output", os.DevNull)
	} else {
		add("output", filepath.Join(strings.ReplaceAll(dir, "%", "%%"), "slurm-%j.out"))
	}
	return append(options, site.Sbatch...)
}

func asksForGPUs(job *plan.Job) bool {
	site := &job.Site
	return (site.RequestGPUs == nil || *site.RequestGPUs) && find(site.Sbatch, "--gres", "--gpus", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket", "-G") < 0
}

// safeguards keep neighbours off a benchmark's nodes, and a job that has failed from taking another allocation unasked.
func safeguards(job *plan.Job) (options []string) {
	if find(job.Site.Sbatch, "--requeue") < 0 {
		options = append(options, "--no-requeue")
	}
	if job.Exclusive() && find(job.Site.Sbatch, "--oversubscribe", "-s") < 0 {
		options = append(options, "--exclusive")
	}
	return options
}

// find is the index of the last option that has one of the names, or -1.
func find(options []string, names ...string) int {
	for i, option := range slices.Backward(options) {
		name, _, _ := strings.Cut(option, "=")
		if !strings.HasPrefix(option, "--") {
			name = option[:min(len(option), 2)]
		}
		if slices.Contains(names, name) {
			return i
		}
	}
	return -1
}

// value is that of the last option with one of the names, in any of getopt's forms.
func value(options []string, names ...string) string {
	i := find(options, names...)
	if i < 0 {
		return ""
	}
	if _, attached, found := strings.Cut(options[i], "="); found && strings.HasPrefix(options[i], "--") {
		return attached
	} else if !strings.HasPrefix(options[i], "--") && len(options[i]) > 2 {
		return options[i][2:]
	} else if i+1 < len(options) {
		return options[i+1]
	}
	return ""
}

// submission lists all options of a job that plateau submits. It waits for the Slurm job after, if one is named.
func submission(job *plan.Job, after string, hasSecrets bool) []string {
	own := job.Site.Sbatch
	options := slices.Concat([]string{"--export=ALL"}, safeguards(job), Options(job, ""))
	if after != "" {
		options = append(options, "--dependency="+strings.TrimPrefix(value(own, "--dependency", "-d")+",afterany:"+after, ","))
	}
	exported := value(own, "--export")
	switch first, _, _ := strings.Cut(strings.ToUpper(exported), ","); {
	case !hasSecrets || first == "" || first == "ALL":
	case first == "NONE" || first == "NIL":
		options = append(options, "--export="+secretsVariable)
	default:
		options = append(options, "--export="+exported+","+secretsVariable)
	}
	return options
}
