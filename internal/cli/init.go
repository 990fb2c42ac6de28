package cli

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"plateau/examples"
	"plateau/internal/suggest"
)

func (a *app) initCommand() *cobra.Command {
	names, _ := fs.Glob(examples.Files, "*.yaml") // the pattern is well formed
	for i := range names {
		names[i] = strings.TrimSuffix(names[i], ".yaml")
	}
	return &cobra.Command{
		Use:       "init [EXAMPLE]",
		Short:     "Print an example spec",
		Long:      "Print an example spec: quickstart by default, or one of " + strings.Join(names, ", ") + ".",
		Example:   "  plateau init llama-cpp > llama.yaml",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: names,
		RunE: func(_ *cobra.Command, args []string) error {
			name := strings.ToLower(strings.TrimSuffix(append(args, "quickstart")[0], ".yaml"))
			text, err := examples.Files.ReadFile(name + ".yaml")
			if err != nil {
				return badInput(fmt.Errorf("there is no example %q; %s", name, suggest.Hint(name, names)))
			}
			_, err = a.stdout.Write(text)
			return err
		},
	}
}
