package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"plateau/internal/sim"
	"plateau/internal/tokenizer"
	"plateau/internal/yamlfile"
)

type simFlags struct {
	host, config, tokenizer string
	port                    int
	server                  sim.Server
	// options finds the flag behind a field of the simulator's configuration.
	options map[any]string
	faults  []error
}

func (f *simFlags) Fault(field any, format string, args ...any) {
	f.faults = append(f.faults, fmt.Errorf("--%s: %s", f.options[field], fmt.Sprintf(format, args...)))
}

func (a *app) simCommand() *cobra.Command {
	f := &simFlags{options: map[any]string{}}
	command := &cobra.Command{
		Use:   "sim",
		Short: "Serve the OpenAI API from a simulated engine",
		Long: `Serve the OpenAI API from a simulated engine, for rehearsals and tests. It predicts no hardware, and
whatever measures it is marked as simulated. The first line on stdout is its URL.`,
		Example: "  plateau sim --port 8000 --max-batch-size 32 --draft-tokens 3",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := f.read(command.Context(), command.Flags()); err != nil {
				return badInput(err)
			}
			listener, err := net.Listen("tcp", net.JoinHostPort(f.host, strconv.Itoa(f.port)))
			if err != nil {
				return err
			}
			fmt.Fprintf(a.stdout, "http://%s\n", listener.Addr())
			return f.server.Serve(command.Context(), listener)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.host, "host", "127.0.0.1", "the address to listen on")
	flags.IntVar(&f.port, "port", 0, "the port (default: a free one)")
	flags.StringVar(&f.server.Model, "model", "demo", "the model's name")
	flags.StringVar(&f.tokenizer, "tokenizer", "", "count text with this tokenizer (default: a token for each word)")
	flags.StringVar(&f.config, "config", "", "a YAML file of the options below; flags override it")
	f.declareOptions(flags)
	return command
}

// declareOptions makes a flag of each key of the simulator's configuration.
func (f *simFlags) declareOptions(flags *pflag.FlagSet) {
	f.server.Config.SetDefaults()
	for field, value := range reflect.ValueOf(&f.server.Config).Elem().Fields() {
		name, help := strings.ReplaceAll(field.Tag.Get("yaml"), "_", "-"), field.Tag.Get("help")
		f.options[value.Addr().Interface()] = name
		switch p := value.Addr().Interface().(type) {
		case *int:
			flags.IntVar(p, name, *p, help)
		case *float64:
			flags.Float64Var(p, name, *p, help)
		case *bool:
			flags.BoolVar(p, name, *p, help)
		case pflag.Value:
			flags.Var(p, name, help)
		}
	}
}

func (f *simFlags) read(ctx context.Context, flags *pflag.FlagSet) (err error) {
	cfg := &f.server.Config
	if f.config != "" {
		given := map[*pflag.Flag]string{}
		flags.Visit(func(flag *pflag.Flag) { given[flag] = flag.Value.String() })
		file, err := yamlfile.Read(f.config)
		if err != nil {
			return err
		}
		file.Decode(file.Root, "", cfg)
		if cfg.Check(file); file.Err() != nil {
			return file.Err()
		}
		for flag, value := range given {
			f.faults = append(f.faults, flag.Value.Set(value))
		}
	}
	if cfg.Check(f); f.tokenizer != "" {
		f.server.Tokenizer, err = tokenizer.Load(ctx, f.tokenizer)
	}
	return errors.Join(append(f.faults, err)...)
}
