package cli

import (
	"github.com/spf13/cobra"

	"plateau/internal/engine/catalog"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/version"
)

func (a *app) rootCommand() *cobra.Command {
	a.unfolders = map[string]func([]string) ([]string, error){}
	root := &cobra.Command{
		Use:   "plateau",
		Short: "Benchmark LLM inference",
		Long: `plateau starts an inference server, loads it, and scores it.

Exit status: 0 done and valid, 1 something failed, 2 bad flags or a bad file,
3 a point is invalid or missing, 4 a regression, 5 a drop that needs another run.`,
		Example:      "  plateau init > quickstart.yaml && plateau run quickstart.yaml",
		Version:      version.String(),
		SilenceUsage: true, SilenceErrors: true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Measure", a.initCommand(), a.planCommand(), a.runCommand(), a.statusCommand(), a.cancelCommand(), a.resumeCommand(), a.benchCommand(), a.a2aCommand())
	group("Read results", a.scoreCommand(), a.reportCommand(), a.exportCommand(), a.compareCommand())
	group("Run in CI", a.suiteCommand(), a.matrixCommand(), a.historyCommand(), a.gateCommand())
	root.AddCommand(a.datasetCommand(), a.simCommand(), a.schemaCommand(), a.insideCommand(), a.a2aRankCommand())

	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "help":
			command.Example = "  plateau help run"
		case "completion":
			command.Example = "  plateau completion bash > ~/.local/share/bash-completion/completions/plateau"
			for _, shell := range command.Commands() {
				shell.Example = "  plateau completion " + shell.Name() + " > plateau." + shell.Name()
			}
		}
	}
	completeChoices(root)
	return root
}

// completeChoices lets a shell complete the values of flags, which are named alone or after their command.
func completeChoices(command *cobra.Command) {
	for name, choices := range map[[2]string][]string{
		{"", "on"}: {onLocal, onSlurm}, {"", "engine"}: catalog.Names, {"", "packing"}: {spec.WholeNode, spec.Compact},
		{"export", "format"}: exportFormats, {"score", "format"}: scoreFormats, {"score", "rule"}: result.Rules,
	} {
		if name[0] == "" || name[0] == command.Name() {
			_ = command.RegisterFlagCompletionFunc(name[1], cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // most have no such flag
		}
	}
	for _, child := range command.Commands() {
		completeChoices(child)
	}
}
