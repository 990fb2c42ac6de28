package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"plateau/internal/queue"
)

// Jobs writes a table of where jobs stand.
func Jobs(w io.Writer, jobs []queue.Summary) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "job\tstate\tvalid\tinvalid\tattempt\tslurm\ttime\t")
	for _, j := range jobs {
		elapsed := time.Duration(j.ElapsedS * float64(time.Second)).Round(time.Second)
		cells := []string{j.ID, string(j.State), fmt.Sprintf("%d/%d", j.Valid, j.Planned), strconv.Itoa(j.Invalid), strconv.Itoa(j.Attempt), j.SlurmJob, elapsed.String(), FirstLine(j.Detail)}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	table.Flush()
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(w, strings.TrimRight(line, " \n"))
	}
}

// FirstLine is a message's, fit for a terminal.
func FirstLine(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	return Printable(line)
}
