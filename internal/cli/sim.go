package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"plateau/internal/engine/catalog"
	"plateau/internal/engine/trtllm"
	"plateau/internal/sim"
	"plateau/internal/spec"
	"plateau/internal/tokenizer"
	"plateau/internal/yamlfile"
)

type simFlags struct {
	host, config, as, tokenizer string
	port                        int
	logSteps                    bool
	server                      sim.Server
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
			if err := f.read(command.Context(), command.Flags(), a.stdout); err != nil {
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
	flags.StringVar(&f.as, "as", "", "read --config and the environment, and log, as this engine does: trtllm")
	flags.BoolVar(&f.logSteps, "log-steps", false, "print a line for each step, as TensorRT-LLM does")
	flags.StringVar(&f.server.Role, "role", spec.Server, "server, prefill, decode or router")
	flags.StringArrayVar(&f.server.Prefill, "prefill", nil, "HOST:PORT of a simulated prefill worker, for a router; repeatable")
	flags.StringArrayVar(&f.server.Decode, "decode", nil, "the same for a decode worker")
	f.options[&f.as], f.options[&f.server.Role], f.options[&f.server.Decode] = "as", "role", "decode"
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

func (f *simFlags) read(ctx context.Context, flags *pflag.FlagSet, log io.Writer) (err error) {
	spec.OneOf(f, &f.server.Role, spec.Server, spec.Prefill, spec.Decode, spec.Router)
	spec.OneOf(f, &f.as, slices.Sorted(maps.Keys(catalog.Imitations))...)
	if f.config != "" {
		f.faults = append(f.faults, f.readConfig(flags, log))
	}
	if f.logSteps {
		trtllm.LogSteps(&f.server, log)
	}
	if f.server.Role == spec.Router && len(f.server.Decode) == 0 {
		f.Fault(&f.server.Decode, "a router needs at least one decode worker")
	}
	if f.server.Config.Check(f); f.tokenizer != "" {
		f.server.Tokenizer, err = tokenizer.Load(ctx, f.tokenizer)
	}
	return errors.Join(append(f.faults, err)...)
}

// readConfig lays the file under the options that flags give.
func (f *simFlags) readConfig(flags *pflag.FlagSet, log io.Writer) error {
	given := map[*pflag.Flag]string{}
	flags.Visit(func(flag *pflag.Flag) {
		if _, isList := flag.Value.(pflag.SliceValue); !isList {
			given[flag] = flag.Value.String()
		}
	})
	var report yamlfile.Report
	root, err := report.ReadOne(f.config)
	if err != nil {
		return err
	}
	file := report.Open(root)
	if imitate := catalog.Imitations[f.as]; imitate != nil {
		imitate(file, &f.server, log)
	} else {
		file.Decode(root, "", &f.server.Config)
		f.server.Config.Check(file)
	}
	for flag, value := range given {
		_ = flag.Value.Set(value) // it was parsed before
	}
	return report.Err()
}
