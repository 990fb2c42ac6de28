package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"plateau/internal/a2a"
	"plateau/internal/a2a/cpu"
	"plateau/internal/a2a/lead"
	"plateau/internal/dialect/moecomm"
	"plateau/internal/report"
	"plateau/internal/report/page"
	"plateau/internal/store"
)

type a2aFlags struct {
	out, on, partition, srun string
	nodes                    int
	json, showRouting        bool
}

func (a *app) a2aCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "a2a",
		Short: "Benchmark MoE dispatch and combine",
		Long: `Benchmark the all-to-all of an MoE layer, with the flags and the report of TensorRT-LLM's
bench_moe_comm.py. It starts its own ranks, or joins those of srun or mpirun. Data is checked before
it is timed, and wrong data gives exit status 3.

Backends:
  CPU           SHM_ONE_SIDED, TCP, MPI
  GPU           CUDA_ONE_SIDED, NCCL_ALLTOALL, ALLGATHER
  by --script   NVLINK_ONE_SIDED, NVLINK_TWO_SIDED, DEEPEP, DEEPEPLOWLATENCY, NCCL_EP`,
		Example: `  plateau a2a --ep_size 2 -b 1 -e 256 -f 4 --perfect_router --output_file a2a.json
  srun --nodes 2 --ntasks-per-node 4 plateau a2a --backend NCCL_ALLTOALL,CUDA_ONE_SIDED -b 128`,
		Args: cobra.NoArgs,
	}
	var own a2aFlags
	set := command.Flags()
	b := &lead.Benchmark{Flags: moecomm.NewFlags(set), Display: a.display, Output: a.stderr}
	set.StringVar(&own.out, "out", "", "also store the points and their rounds as a run, in this new directory")
	set.BoolVar(&own.json, "json", false, "print the points as JSON instead of a table")
	set.BoolVar(&own.showRouting, "show_routing", false, "print each token's experts as JSON lines, and measure nothing")
	set.StringVar(&own.on, "on", "local", "where to start the ranks: local, or slurm through srun")
	set.IntVar(&own.nodes, "nodes", 0, "with --on slurm, the nodes to spread them over")
	set.StringVar(&own.partition, "partition", "", "with --on slurm, the partition")
	set.StringVar(&own.srun, "srun_args", "", "with --on slurm, further arguments for srun, quoted as in a shell")
	set.StringVar(&b.SharedDir, "shared_dir", "", "a folder that all nodes see, where the ranks meet (default: the current one)")
	set.StringVar(&b.Script, "script", os.Getenv(lead.ScriptVariable), "your copy of bench_moe_comm.py, for TensorRT-LLM's backends (default: $"+lead.ScriptVariable+")")
	set.StringVar(&b.Python, "python", "python3", "the interpreter that has TensorRT-LLM")
	set.DurationVar(&b.Timeout, "timeout", 10*time.Minute, "give up on a step that takes longer than this")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if b.Task, err = lead.FindTask(set.Changed("ep_size") && set.Lookup("ep_size").Value.String() != "1"); err == nil {
			b.Settings, err = b.Flags.Settings(b.Task.Count)
		}
		if err = errors.Join(err, own.read(b)); err != nil {
			return badInput(err)
		}
		if own.showRouting {
			return b.WriteRouting(a.stdout)
		}
		if err := b.Prepare(command.Context()); err != nil {
			return badInput(err)
		}
		if b.Task.Index > 0 {
			return b.Run(command.Context())
		}
		return a.leadA2A(command.Context(), b, &own)
	}
	return command
}

func (f *a2aFlags) read(b *lead.Benchmark) error {
	more, err := shellquote.Split(f.srun)
	switch {
	case err != nil:
		return fmt.Errorf("--srun_args: %w", err)
	case b.Timeout <= 0:
		return errors.New("--timeout must be positive")
	case f.on == "local" && (f.nodes != 0 || f.partition != "" || f.srun != ""):
		return errors.New("--nodes, --partition and --srun_args need --on slurm")
	case f.on == "local":
		return nil
	case f.on != "slurm":
		return fmt.Errorf("--on: want local or slurm, not %q", f.on)
	case f.nodes < 0 || f.nodes > 0 && b.Settings != nil && b.Processes()%f.nodes != 0:
		return fmt.Errorf("--nodes is %d, and each node must have as many ranks as the others", f.nodes)
	}
	b.Nodes, b.Srun = max(f.nodes, 1), []string{}
	if f.partition != "" {
		b.Srun = append(b.Srun, "--partition="+f.partition)
	}
	b.Srun = append(b.Srun, more...)
	return nil
}

func (a *app) leadA2A(ctx context.Context, b *lead.Benchmark, own *a2aFlags) error {
	if err := errors.Join(store.CheckVacant(own.out), checkWritablePath(b.Flags.OutputFile)); err != nil {
		b.Dismiss(ctx)
		return badInput(err)
	}
	keeper := lead.Keeper{Benchmark: b}
	if own.out != "" {
		keeper.CreateRun = func() (*store.Run, error) { return a.createRun(own.out, "a2a") }
	}
	b.Save = keeper.Save
	failure := b.Run(ctx)
	if errors.Is(failure, lead.ErrNothingRan) {
		return badInput(failure)
	}
	for _, skip := range b.Skipped {
		a.display.Say("skipped %s: %s", skip.Backend, skip.Reason)
	}
	if len(b.Points) == 0 {
		return failure
	}
	failure = errors.Join(failure, keeper.Finish())
	if keeper.Run != nil {
		failure = errors.Join(failure, page.WriteRun(keeper.Run))
	}
	if own.json {
		failure = errors.Join(failure, store.EncodeJSON(a.stdout, b.Results()))
	} else {
		report.Points(a.stdout, b.Points)
		b.WriteNotes(a.stdout)
	}
	return cmp.Or(failure, judge(b.Points, b.Planned()))
}

// a2aRankCommand is a rank for the backends that need no C library.
func (a *app) a2aRankCommand() *cobra.Command {
	return &cobra.Command{
		Use: lead.RankCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return badInput(a2a.Serve(cpu.Openers())) },
	}
}
