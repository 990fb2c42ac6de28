package cli

import (
	"errors"
	"runtime/debug"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"plateau/internal/dialect/argparse"
	"plateau/internal/dialect/inferencex"
)

func (a *app) matrixCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "matrix",
		Short: "Expand InferenceX's master configs into its job matrix",
		Long: `Expand InferenceX's master configs into its job matrix, with the flags and the JSON of
generate_sweep_configs.py. plan and run take the rows that name a config.`,
		Example: `  plateau matrix test-config --config-files .github/configs/nvidia-master.yaml \
    --config-keys dsv4-fp4-gb300-trt-offline > rows.json && plateau run rows.json`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return badInput(errors.New("matrix needs a command: full-sweep, test-config or runner-model-sweep"))
		},
	}
	command.AddCommand(
		a.matrixSubcommand(inferencex.FullSweep, "Every job that passes the filters", "--model-prefix dsr1 --seq-lens 1k1k 8k1k --max-conc 64 --strict"),
		a.matrixSubcommand(inferencex.TestConfig, "The jobs of the entries named", "--config-keys 'dsr1-fp4-b200-*' --conc 4 64"),
		a.matrixSubcommand(inferencex.RunnerModelSweep, "One short job for each entry on each node of a runner type", "--runner-type h200"),
	)
	a.unfolders[command.Name()] = func(args []string) ([]string, error) {
		for _, sub := range command.Commands() {
			if len(args) > 1 && args[1] == sub.Name() {
				var lists []string
				sub.Flags().VisitAll(func(flag *pflag.Flag) {
					if _, isList := flag.Value.(pflag.SliceValue); isList {
						lists = append(lists, flag.Name)
					}
				})
				return argparse.Unfold(sub.Flags(), lists, args)
			}
		}
		return args[:min(len(args), 2)], nil // the word in the command's place is the fault, and not the flags after it
	}
	return command
}

func (a *app) matrixSubcommand(name, short, example string) *cobra.Command {
	query := &inferencex.Query{Command: name, Step: inferencex.DefaultStep}
	var configs []string
	var runners string
	command := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		Example: "  plateau matrix " + name + " --config-files configs/nvidia-master.yaml " + example,
		RunE:    func(*cobra.Command, []string) error { return a.printMatrix(configs, runners, query) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&configs, "config-files", nil, "master configs")
	flags.StringVar(&runners, "runner-config", "", "the runner file (default: runners.yaml in .github/configs, in configs or beside the first config)")
	declareMatrixFilters(flags, query)
	flags.StringArrayVar(&query.Scenarios, "scenario-type", nil, "only these: fixed-seq-len, agentic-coding")
	flags.StringVar(&query.NodeFilter, "runner-node-filter", "", "a job for each node whose name has this text")
	flags.BoolVar(&query.NoEvals, "no-evals", false, "mark no job to test accuracy")
	flags.BoolVar(&query.EvalsOnly, "evals-only", false, "keep only the jobs that test accuracy")
	flags.BoolVar(&query.AllEvals, "all-evals", false, "test accuracy in every job that can, and keep only those")
	flags.BoolVar(&query.Strict, "strict", false, "only select, where upstream's filters invent jobs or let others through")
	flags.Bool("json", true, "the matrix is always JSON")
	return command
}

func declareMatrixFilters(flags *pflag.FlagSet, q *inferencex.Query) {
	number := func(name, usage string, set func(int)) {
		flags.Func(name, usage, func(text string) error {
			n, err := strconv.Atoi(text)
			if set(n); err != nil {
				return errors.New("want a whole number")
			}
			return nil
		})
	}
	switch q.Command {
	case inferencex.TestConfig:
		flags.StringArrayVar(&q.Keys, "config-keys", nil, "keys, or patterns with * and ?")
		flags.IntSliceVar(&q.Concurrencies, "conc", nil, "only these concurrencies")
	case inferencex.RunnerModelSweep:
		flags.Func("runner-type", "the runner `type`", func(name string) error { q.RunnerTypes = []string{name}; return nil })
		number("conc", "use concurrency `N` instead of the lowest", func(n int) { q.Concurrencies = []int{n} })
	case inferencex.FullSweep:
		flags.StringArrayVar(&q.RunnerTypes, "runner-type", nil, "only these runner types")
		number("step-size", "multiply a range's concurrencies by `N` (default 2)", func(n int) { q.Step = n })
		number("min-conc", "no concurrency below `N`", func(n int) { q.MinConc = &n })
		number("max-conc", "no concurrency above `N`", func(n int) { q.MaxConc = &n })
		number("max-tp", "no tp above `N` on a single node", func(n int) { q.MaxTP = &n })
		number("max-ep", "no ep above `N` on a single node", func(n int) { q.MaxEP = &n })
	}
	if q.Command != inferencex.RunnerModelSweep {
		flags.StringArrayVar(&q.Shapes, "seq-lens", nil, "only these lengths: 1k1k, 8k1k, 8k256")
	}
	if q.Command != inferencex.TestConfig {
		flags.StringArrayVar(&q.KeyPrefixes, "model-prefix", nil, "only the keys that start with one of these")
		flags.StringArrayVar(&q.Precisions, "precision", nil, "only these precisions")
		flags.StringArrayVar(&q.Frameworks, "framework", nil, "only these frameworks")
		flags.BoolVar(&q.SingleNode, "single-node", false, "only jobs on one node")
		flags.BoolVar(&q.MultiNode, "multi-node", false, "only jobs on several nodes")
	}
}

func (a *app) printMatrix(configs []string, runners string, query *inferencex.Query) error {
	if len(configs) == 0 {
		return badInput(errors.New("--config-files is needed: one or more master configs"))
	}
	if err := query.Check(); err != nil {
		return badInput(err)
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // nearly all that is allocated lives to the end
	master, err := inferencex.ReadMaster(configs, runners)
	if err != nil {
		return badInput(err)
	}
	matrix, err := master.Matrix(query)
	if err != nil {
		return badInput(err)
	}
	for _, warning := range append(master.Warnings, matrix.Warnings...) {
		a.display.Say("warning: %s", warning)
	}
	return matrix.Write(a.stdout)
}
