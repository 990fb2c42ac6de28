package cli

import (
	"reflect"

	"github.com/spf13/cobra"

	"plateau/internal/spec"
	"plateau/internal/store"
	"plateau/internal/yamlfile"
)

func (a *app) schemaCommand() *cobra.Command {
	var site bool
	command := &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a spec, for editors",
		Example: `  plateau schema > spec.schema.json
  # and as a spec's first line:  # yaml-language-server: $schema=spec.schema.json`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if site {
				return store.EncodeJSON(a.stdout, yamlfile.Schema("plateau site file", reflect.TypeFor[spec.Site]()))
			}
			return store.EncodeJSON(a.stdout, yamlfile.Schema("plateau spec", reflect.TypeFor[spec.Spec]()))
		},
	}
	command.Flags().BoolVar(&site, "site", false, "that of a site file instead")
	return command
}
