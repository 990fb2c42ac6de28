package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"plateau/internal/dialect/inferencex"
	"plateau/internal/report"
	"plateau/internal/report/export"
	"plateau/internal/result"
	"plateau/internal/results"
	"plateau/internal/store"
	"plateau/internal/suggest"
)

type exportFlags struct {
	format, out    string
	requests, json bool
	labels         []string
}

var exportFormats = []string{"csv", "jsonl", "parquet", "markdown", "svg", "json", "inferencex"}

func (a *app) exportCommand() *cobra.Command {
	var flags exportFlags
	command := &cobra.Command{
		Use:   "export RESULT...",
		Short: "Write results as a table, or the frontier as a picture",
		Long: `Write the points of runs and of other tools' result files, or a run's raw requests.

  csv, jsonl, parquet   a row for each point, with every metric; with --requests, for each request
  markdown              the headline figures, for a pull request
  svg                   the frontier
  json                  whole points, as in results.json
  inferencex            the rows that InferenceX's dashboard takes`,
		Example: `  plateau export runs/first > points.csv
  plateau export runs/first --requests --out requests.parquet
  plateau export runs/first --out frontier.svg`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error { return a.exportResults(paths, &flags) },
	}
	command.Flags().StringVar(&flags.format, "format", "", strings.Join(exportFormats, ", ")+" (default: by the ending of --out, or else csv)")
	command.Flags().StringVar(&flags.out, "out", "", "the file (default: stdout)")
	command.Flags().BoolVar(&flags.requests, "requests", false, "write a row for each request instead of each point")
	command.Flags().StringArrayVar(&flags.labels, "label", nil, "give every point a label, as in hw=gb300; repeatable")
	command.Flags().BoolVar(&flags.json, "json", false, "the same as --format json")
	command.MarkFlagsMutuallyExclusive("json", "format")
	return command
}

// settle decides the format, and refuses flags that do not go together.
func (f *exportFlags) settle(stdout io.Writer) error {
	if f.json {
		f.format = "json"
	}
	name := strings.ToLower(cmp.Or(f.format, strings.TrimPrefix(filepath.Ext(f.out), "."), "csv"))
	name = cmp.Or(map[string]string{"md": "markdown", "ndjson": "jsonl"}[name], name)
	file, isFile := stdout.(*os.File)
	switch {
	case !slices.Contains(exportFormats, name) && f.format == "":
		return fmt.Errorf("the ending of %s names no format: give --format, one of %s", f.out, strings.Join(exportFormats, ", "))
	case !slices.Contains(exportFormats, name):
		return fmt.Errorf("--format: %q is unknown; %s", f.format, suggest.Hint(name, exportFormats))
	case f.requests && !slices.Contains([]string{"csv", "jsonl", "parquet"}, name):
		return fmt.Errorf("--requests can be written as csv, jsonl or parquet, and not as %s", name)
	case name == "parquet" && f.out == "" && isFile && term.IsTerminal(int(file.Fd())):
		return errors.New("a Parquet file is not text: name it with --out")
	}
	f.format = name
	return nil
}

func (a *app) exportResults(paths []string, flags *exportFlags) error {
	if err := flags.settle(a.stdout); err != nil {
		return badInput(err)
	}
	set, missing, err := a.readToPresent(paths, flags.out)
	if err == nil {
		err = applyLabels(set, flags.labels)
	}
	if err != nil {
		return badInput(err)
	}
	switch flags.format {
	case "inferencex":
		return a.exportDashboardRows(set, len(missing), flags.out)
	case "json":
		return a.deliver(flags.out, func(w io.Writer) error {
			return store.EncodeJSON(w, result.Results{Format: result.Format, Points: set.Plain()})
		})
	case "markdown":
		return a.deliver(flags.out, func(w io.Writer) error { return export.Markdown(w, set) })
	case "svg":
		return a.deliver(flags.out, func(w io.Writer) error { return export.SVG(w, set) })
	}
	sheet := export.Points(set)
	if flags.requests {
		recorded := slices.DeleteFunc(slices.Clone(set.Points), func(p results.Point) bool { return p.Stored == nil || !p.Stored.HasRecords() })
		if len(recorded) == 0 {
			return badInput(errors.New("--requests: no point here has raw records, which only a run directory keeps"))
		} else if lacking := len(set.Points) - len(recorded); lacking > 0 {
			a.display.Say("Left out for lack of raw records: %s.", report.Count(lacking, "point"))
		}
		sheet = export.Requests(recorded)
	}
	err = a.deliver(flags.out, map[string]func(io.Writer) error{"csv": sheet.CSV, "jsonl": sheet.JSONLines, "parquet": sheet.Parquet}[flags.format])
	if errors.Is(err, export.ErrUnreadable) {
		return badInput(err)
	}
	return err
}

func applyLabels(set *results.Set, labels []string) error {
	for _, label := range labels {
		key, value, found := strings.Cut(label, "=")
		if !found || key == "" {
			return fmt.Errorf("--label: want KEY=VALUE, not %q", label)
		}
		for i := range set.Points {
			p := &set.Points[i]
			if p.Labels == nil {
				p.Labels = map[string]string{}
			}
			p.Labels[key] = value
		}
	}
	return nil
}

// exportDashboardRows fails where points are invalid or missing, since no row can say so.
func (a *app) exportDashboardRows(set *results.Set, missing int, out string) error {
	rows := inferencex.Rows(set.Plain())
	for _, note := range rows.Notes {
		a.display.Say("%s", report.Printable(note))
	}
	var short error
	if rows.Invalid+missing > 0 {
		short = exitError{fmt.Errorf("of %d points, %d are invalid and %d missing, and have no row", len(set.Points)+missing, rows.Invalid, missing), exitInvalid}
	}
	if len(rows.Rows) == 0 {
		return cmp.Or(short, badInput(errors.New("no point makes an InferenceX row")))
	}
	return cmp.Or(a.deliver(out, func(w io.Writer) error { return store.EncodeJSON(w, rows.Rows) }), short)
}

// deliver writes a file whole, or to stdout if there is no path.
func (a *app) deliver(path string, content func(io.Writer) error) error {
	if path != "" {
		return store.Deliver(path, false, content)
	}
	buffered := bufio.NewWriter(a.stdout)
	return errors.Join(content(buffered), buffered.Flush())
}
