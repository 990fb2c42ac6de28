package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"plateau/internal/dialect/benchserving"
	"plateau/internal/measure"
	"plateau/internal/plan"
	"plateau/internal/spec"
	"plateau/internal/store"
	"plateau/internal/workload"
)

type datasetFlags struct {
	format, out string
	force       bool
}

func (a *app) datasetCommand() *cobra.Command {
	var own datasetFlags
	command := &cobra.Command{
		Use:   "dataset",
		Short: "Write prompts to a file",
		Long: `Write prompts as JSON Lines. The same flags always give the same bytes, and the file appears
whole, so any number of jobs may ask for it at once. A file with other content is left alone.`,
		Example: `  plateau dataset --tokenizer openai-community/gpt2 --isl 1024 --osl 128 --num-prompts 4096 \
      --out prompts.jsonl`,
		Args: cobra.NoArgs,
	}
	flags := benchserving.NewPromptFlags(command.Flags())
	command.Flags().StringVar(&own.format, "format", workload.TRTLLMCustom, "trtllm_custom, or trtllm_bench")
	command.Flags().StringVar(&own.out, "out", "", "the file (default: stdout)")
	command.Flags().BoolVar(&own.force, "force", false, "replace a file that has other content")
	flags.Name(&own.format, "format")
	a.unfolders[command.Name()] = flags.Unfold
	command.RunE = func(command *cobra.Command, _ []string) error {
		spec.OneOf(flags, &own.format, workload.TRTLLMCustom, workload.TRTLLMBench)
		b, err := flags.Dataset(own.format == workload.TRTLLMCustom)
		if err != nil {
			return badInput(err)
		}
		return beforeStart(a.dataset(command.Context(), b, &own))
	}
	return command
}

func (a *app) dataset(ctx context.Context, b *benchserving.Bench, own *datasetFlags) error {
	meter := &measure.Meter{Client: b.Client, Shelf: &measure.Shelf{}}
	defer meter.Shelf.Close()
	if err := meter.Prepare(ctx, []plan.Load{b.Load}); err != nil {
		return err
	}
	prompts, err := meter.Workload(ctx, &b.Load)
	if err != nil {
		return err
	}
	write := func(w io.Writer) error { return workload.Write(ctx, w, own.format, prompts) }
	switch {
	case own.out == "":
		buffered := bufio.NewWriter(a.stdout)
		return errors.Join(write(buffered), buffered.Flush())
	case own.force:
		return store.Deliver(own.out, false, write)
	}
	if err = store.WriteOnce(own.out, write); errors.Is(err, store.ErrDiffers) {
		return fmt.Errorf("%w; choose another name, or pass --force", err)
	}
	return err
}
