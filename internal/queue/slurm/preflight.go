package slurm

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"plateau/internal/plan"
)

// UnfitError says that the cluster cannot run a job as it is described.
type UnfitError struct{ error }

func (e UnfitError) Unwrap() error { return e.error }

func unfit(format string, args ...any) error { return UnfitError{fmt.Errorf(format, args...)} }

var (
	// These are sbatch's words. The first are about the controller, and the second about nodes that are down just now.
	unreachable = regexp.MustCompile(`Unable to contact slurm controller|Socket timed out|Zero Bytes were transmitted|Munge|authentication|configuration source|configuration file`)
	busy        = regexp.MustCompile(`Required node not available|Requested nodes are busy|Requested partition configuration not available now`)
	wouldRunOn  = regexp.MustCompile(`on nodes (\S+) in partition`)
)

// trial is what came of asking whether Slurm would take a job.
type trial struct {
	noSegment, noGPUs bool
	architectures     []string
}

// preflight asks Slurm whether it would take each job, without submitting any, and takes out of the
// jobs what the cluster lacks and can do without. It returns the architectures of their nodes.
func preflight(ctx context.Context, jobs []*plan.Job, warn func(string)) (architectures []string, err error) {
	trials, steps := map[string]trial{}, askSrun(ctx)
	for _, job := range jobs {
		if err := errors.Join(checkOwnOptions(job), steps.check(job)); err != nil {
			return nil, fmt.Errorf("%s: %w", job.ID, err)
		}
		unnamed := *job
		unnamed.ID = ""
		key := strings.Join(submission(&unnamed, "", false), "\n")
		t, tried := trials[key]
		if !tried {
			if t, err = try(ctx, *job, warn); err != nil {
				return nil, fmt.Errorf("%s: %w", job.ID, err)
			}
		}
		t.adapt(job)
		trials[key], architectures = t, append(architectures, t.architectures...)
	}
	slices.Sort(architectures)
	return slices.Compact(architectures), nil
}

func (t trial) adapt(job *plan.Job) {
	if t.noSegment {
		job.Segment = 0
	}
	if t.noGPUs {
		job.Site.RequestGPUs = new(false)
	}
}

func checkOwnOptions(job *plan.Job) error {
	own := job.Site.Sbatch
	if i := find(own, "--array", "-a", "--clusters", "-M", "--wait", "-W", "--wrap", "--test-only"); i >= 0 {
		return unfit("%s cannot be among sbatch's arguments: plateau submits one script for each job to this cluster, and follows it itself", own[i])
	}
	return nil
}

func try(ctx context.Context, job plan.Job, warn func(string)) (t trial, err error) {
	for {
		t.adapt(&job)
		options := submission(&job, "", false)
		_, said, err := call{argv: append([]string{"sbatch", "--test-only"}, options...), stdin: "#!/bin/sh\ntrue\n"}.run(ctx)
		_, refused := errors.AsType[*refusal](err)
		switch {
		case err == nil:
			nodes := ""
			if match := wouldRunOn.FindStringSubmatch(said); match != nil {
				nodes = match[1]
			}
			t.architectures, err = architecturesOf(ctx, nodes)
			return t, err
		case !refused || unreachable.MatchString(said):
			return t, err
		case busy.MatchString(said):
			warn("some jobs will have to wait for nodes that are down or reserved: " + said)
			t.architectures, err = architecturesOf(ctx, "")
			return t, err
		case strings.Contains(said, "Requested node configuration is not available"): // it says so too when nodes are drained
			working, all := countNodes(ctx, value(options, "--partition", "-p"))
			if job.Nodes <= working || job.Nodes > all {
				return t, unfit("%w\nit was asked for %s, in a partition of %d nodes", err, strings.Join(options, " "), all)
			}
			warn(fmt.Sprintf("jobs of %d nodes will have to wait: only %d of the partition's %d are in service", job.Nodes, working, all))
			t.architectures, err = architecturesOf(ctx, "")
			return t, err
		case job.Segment > 0 && strings.Contains(said, "unrecognized option '--segment"):
			t.noSegment = true
			warn("this Slurm has no --segment, so nothing keeps a worker's nodes within one NVLink domain")
		case asksForGPUs(&job) && job.Site.RequestGPUs == nil && strings.Contains(said, "Invalid generic resource") && !knowsGPUs(ctx):
			t.noGPUs = true
			warn("this Slurm knows nothing of GPUs, so jobs ask only for nodes")
		default:
			return t, unfit("%w\nit was asked for %s", err, strings.Join(options, " "))
		}
	}
}

// countNodes counts those of the largest of some partitions, or of the default one.
func countNodes(ctx context.Context, partitions string) (working, all int) {
	listing, _ := ask(ctx, "sinfo", "--noheader", "--all", "--format=%P %F") // with no answer, sbatch's refusal stands
	for line := range strings.Lines(listing) {
		var name string
		var allocated, idle, other, total int
		_, _ = fmt.Sscanf(line, "%s %d/%d/%d/%d", &name, &allocated, &idle, &other, &total)
		name, isDefault := strings.CutSuffix(name, "*")
		if total > all && (partitions == "" && isDefault || slices.Contains(strings.Split(partitions, ","), name)) {
			working, all = allocated+idle, total
		}
	}
	return working, all
}

func knowsGPUs(ctx context.Context) bool {
	resources, err := ask(ctx, "sinfo", "--noheader", "--all", "--format=%G")
	return err != nil || strings.Contains(resources, "gpu")
}

// stepSupport is what srun says that it can do. Where it says nothing, all is taken to be well.
type stepSupport struct{ help, mpiTypes string }

func askSrun(ctx context.Context) (s stepSupport) {
	s.help, _ = ask(ctx, "srun", "--help")
	if stdout, stderr, err := (call{argv: []string{"srun", "--mpi=list"}}).run(ctx); err == nil {
		s.mpiTypes = stdout + stderr
	}
	return s
}

func (s stepSupport) check(job *plan.Job) error {
	if job.InContainer() && s.help != "" && !strings.Contains(s.help, "--container-image") {
		return unfit("the image %s needs pyxis, which this cluster's srun lacks; to use the nodes' own software, add --image=''", job.Site.Image)
	}
	for i := range job.Processes {
		if p := &job.Processes[i]; p.MPILauncher != "" && s.mpiTypes != "" && !strings.Contains(s.mpiTypes, "pmix") {
			return unfit("%s needs srun --mpi=pmix, which this cluster lacks", p.Name)
		}
	}
	return nil
}
