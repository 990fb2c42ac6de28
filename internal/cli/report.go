package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"plateau/internal/report"
	"plateau/internal/report/page"
	"plateau/internal/results"
	"plateau/internal/store"
)

func init() { moreCommands = append(moreCommands, (*app).reportCommand) }

type reportFlags struct {
	out, title string
	json       bool
}

func (a *app) reportCommand() *cobra.Command {
	var flags reportFlags
	command := &cobra.Command{
		Use:   "report RESULT...",
		Short: "Draw results on one HTML page",
		Args:  cobra.MinimumNArgs(1),
		RunE:  func(_ *cobra.Command, paths []string) error { return a.writeReport(paths, &flags) },
	}
	command.Flags().StringVar(&flags.out, "out", page.File, "the page's file")
	return command
}

func (a *app) writeReport(paths []string, flags *reportFlags) error {
	set, err := results.Read(paths...)
	if err != nil {
		return badInput(err)
	}
	r := &page.Report{Title: flags.title, Set: set}
	_, _, _ = fmt.Sprint, os.Args, report.Table
	return store.Deliver(flags.out, false, r.Write)
}
