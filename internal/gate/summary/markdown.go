package summary

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"plateau/internal/report"
)

// Markdown writes what fails first, and folds the rest away.
func Markdown(w io.Writer, tests []Test) error {
	var text strings.Builder
	fmt.Fprintf(&text, "### Performance: %s\n", Tally(tests))
	failing := slices.DeleteFunc(slices.Clone(tests), func(t Test) bool { return !t.Fails })
	others := slices.DeleteFunc(slices.Clone(tests), func(t Test) bool { return t.Fails })
	if len(failing) == 0 || len(others) == 0 {
		markdownTable(&text, tests)
	} else {
		markdownTable(&text, failing)
		fmt.Fprintf(&text, "\n<details><summary>%s</summary>\n", Tally(others))
		markdownTable(&text, others)
		text.WriteString("\n</details>\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func markdownTable(text *strings.Builder, tests []Test) {
	fmt.Fprintf(text, "\n| %s |\n|---|---|---%s|\n", strings.Join(headings, " | "), strings.Repeat("|--:", len(headings)-3))
	var notes []string
	for i := range tests {
		for _, row := range tests[i].rows() {
			cells := make([]string, len(headings))
			for j, cell := range row {
				cells[j] = report.MarkdownText(cell)
			}
			fmt.Fprintf(text, "| %s |\n", strings.Join(cells, " | "))
		}
		notes = append(notes, tests[i].notes()...)
	}
	if len(notes) > 0 {
		text.WriteByte('\n')
	}
	for _, note := range notes {
		fmt.Fprintf(text, "- %s\n", report.MarkdownText(note))
	}
}
