package suite

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/plan"
	"plateau/internal/textfile"
	"plateau/internal/yamlfile"
)

// mostFaults is where reading stops, since a file of another kind has a fault on every line.
const mostFaults = 20

// Test is a line of a list, with what is known of it.
type Test struct {
	Line
	// Upload is set where its points go into the history.
	Upload bool `json:"upload"`
	// Stage, Backend and GPU are those that were selected, or else those of its condition.
	Stage   string `json:"stage,omitempty"`
	Backend string `json:"backend,omitempty"`
	GPU     string `json:"gpu,omitempty"`
	// Nodes and GPUs are those of its largest job, once it has been planned.
	Nodes int `json:"nodes,omitempty"`
	GPUs  int `json:"gpus,omitempty"`
	// Seconds is how long it is known to take, if at all.
	Seconds *float64 `json:"seconds,omitempty"`
	// Fault is why it cannot be planned.
	Fault string `json:"fault,omitempty"`

	jobs      []plan.Job
	condition *condition
}

// Runs reports whether anything is started for the test.
func (t *Test) Runs() bool { return t.ID != "" && t.Marker != Skip }

// SetJobs records the test's plan.
func (t *Test) SetJobs(jobs []plan.Job) {
	t.jobs = jobs
	for i := range jobs {
		t.Nodes, t.GPUs = max(t.Nodes, jobs[i].Nodes), max(t.GPUs, jobs[i].TotalGPUs)
	}
}

var blockKey = regexp.MustCompile(`(?mi)^[\s-]*(tests|condition)\s*:`)

// ReadLists reads lists of blocks with conditions, and plain lists. A folder stands for its YAML files.
func ReadLists(paths []string) (tests []Test, err error) {
	var faults []error
	for _, path := range paths {
		files := []string{path}
		if entries, err := os.ReadDir(path); err == nil {
			files = nil
			for _, entry := range entries {
				if isYAML(entry.Name()) && !strings.HasPrefix(entry.Name(), ".") {
					files = append(files, filepath.Join(path, entry.Name()))
				}
			}
		}
		for _, file := range files {
			more, err := readList(file)
			tests, faults = append(tests, more...), append(faults, err)
		}
	}
	return tests, errors.Join(faults...)
}

func isYAML(path string) bool {
	return strings.EqualFold(filepath.Ext(path), ".yml") || strings.EqualFold(filepath.Ext(path), ".yaml")
}

func readList(path string) (tests []Test, err error) {
	data, err := textfile.Read(path, yamlfile.MaxBytes)
	if err != nil {
		return nil, err
	}
	if isYAML(path) || blockKey.Match(data) {
		return readBlocks(path)
	}
	lines, err := parseLines(path, data)
	for _, l := range lines {
		tests = append(tests, Test{Line: l, condition: &condition{}})
	}
	return tests, err
}

// ReadWaives reads files of lines. Of those for one test, the last holds.
func ReadWaives(paths []string) (waives []Line, err error) {
	var faults []error
	for _, path := range paths {
		data, unread := textfile.Read(path, yamlfile.MaxBytes)
		lines, err := parseLines(path, data)
		waives, faults = append(waives, lines...), append(faults, unread, err)
	}
	return waives, errors.Join(faults...)
}

func parseLines(path string, data []byte) (lines []Line, err error) {
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	var faults []error
	number := 0
	for text := range strings.Lines(string(data)) {
		number++
		if l, err := parseLine(text, filepath.Dir(path)); err != nil {
			if faults = append(faults, fmt.Errorf("%s:%d: %w", path, number, err)); len(faults) == mostFaults {
				break
			}
		} else if l != nil {
			l.Where = fmt.Sprintf("%s:%d", path, number)
			lines = append(lines, *l)
		}
	}
	return lines, errors.Join(faults...)
}

type block struct {
	Condition condition  `yaml:"condition"`
	Tests     *yaml.Node `yaml:"tests"`
}

func readBlocks(path string) (tests []Test, err error) {
	report := &yamlfile.Report{}
	root, err := report.ReadOne(path)
	if err != nil {
		return nil, err
	}
	const want = "want a list's name, and under it blocks with a condition and tests"
	if report.JudgeRepeats(report.FaultAt); root.Kind != yaml.MappingNode {
		report.FaultAt(root, want)
	}
	for key, blocks := range yamlfile.Pairs(root) {
		if yamlfile.SameKey(key.Value, "version") || yamlfile.IsNull(blocks) {
			continue
		}
		if blocks.Kind != yaml.SequenceNode {
			report.FaultAt(key, want)
			break
		}
		for _, node := range blocks.Content {
			b := &block{}
			report.Open(node).Decode(node, key.Value, b)
			b.Condition.check(report, node)
			tests = append(tests, b.tests(report, filepath.Dir(path))...)
		}
	}
	return tests, report.Err()
}

func (b *block) tests(report *yamlfile.Report, folder string) (tests []Test) {
	for _, item := range yamlfile.Items(b.Tests) {
		switch l, err := parseLine(item.Value, folder); {
		case item.Kind != yaml.ScalarNode:
			report.FaultAt(item, "want a test's name; put the line in quotes if it has a colon before a space")
		case yamlfile.IsNull(item):
		case err != nil:
			report.FaultAt(item, "%v", err)
		case l != nil:
			l.Where = report.Where(item)
			tests = append(tests, Test{Line: *l, condition: &b.Condition})
		}
	}
	return tests
}
