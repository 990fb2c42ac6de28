package trtconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"plateau/internal/spec"
	"plateau/internal/suggest"
)

// Case is a perf-sanity test id, taken apart.
type Case struct {
	// Disaggregated tells how the test is launched, not what kind of file it reads.
	Disaggregated bool
	// Mode is empty for an aggregated file, and in the early ids that leave it to the file.
	Mode      string
	Breakdown bool
	Stem      string
	// Servers is empty for all that an aggregated file has.
	Servers []string
}

const breakdown = "time_breakdown"

var bracketed = regexp.MustCompile(`test_e2e\[(.*)\]`)

// ParseCase reads an id, bare or inside its pytest name. As upstream, it goes by position alone.
func ParseCase(id string) (Case, error) {
	bare := strings.TrimSpace(id)
	if inner := bracketed.FindStringSubmatch(bare); inner != nil {
		bare = inner[1]
	}
	fields := strings.Split(bare, "-")
	c := Case{Disaggregated: strings.Contains(fields[0], "disagg")}
	if len(fields) < 2 || !c.Disaggregated && !strings.Contains(fields[0], "aggr") || slices.Contains(fields, "") {
		return c, fmt.Errorf("--case: %q is no test id: want aggr-FILE[-SERVER], or disagg-MODE-FILE", id)
	}
	if fields = fields[1:]; len(fields) > 1 && slices.Contains(spec.Modes, fields[0]) {
		if c.Mode, fields = fields[0], fields[1:]; len(fields) > 1 && fields[0] == breakdown {
			c.Breakdown, fields = true, fields[1:]
		}
	} else if meant := suggest.Slip(fields[0], spec.Modes); meant != "" && len(fields) > 1 {
		return c, fmt.Errorf("--case: %q is no mode; did you mean %q?", fields[0], meant)
	} else if !c.Disaggregated && len(fields) > 1 {
		c.Servers, fields = strings.Split(strings.Join(fields[1:], "-"), ","), fields[:1]
	}
	c.Stem = strings.TrimSuffix(strings.Join(fields, "-"), ".yaml")
	return c, nil
}

// id is the case's name as a job's. It leaves out _upload, which does not change what is measured.
func (c Case) id(more ...string) string {
	fields := []string{"aggr"}
	if c.Disaggregated {
		fields[0] = "disagg"
	}
	if c.Mode != "" {
		fields = append(fields, c.Mode)
	}
	if c.Breakdown {
		fields = append(fields, breakdown)
	}
	return spec.SafeName(strings.Join(append(append(fields, c.Stem), more...), "-"))
}

// Stem is a config's name in test ids.
func Stem(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

// Find picks the case's config from among some files, or from some folders and the two subfolders
// that upstream keeps its configs in.
func (c Case) Find(files, folders []string) (string, error) {
	files = slices.Clone(files)
	for _, folder := range folders {
		for _, sub := range []string{"", "aggregated", "disaggregated"} {
			entries, err := os.ReadDir(filepath.Join(folder, sub))
			if err != nil && sub == "" {
				return "", fmt.Errorf("--config-dir: %w", err)
			}
			for _, entry := range entries {
				if strings.HasSuffix(entry.Name(), ".yaml") {
					files = append(files, filepath.Join(folder, sub, entry.Name()))
				}
			}
		}
	}
	var stems []string
	for _, file := range files {
		if stems = append(stems, Stem(file)); Stem(file) == c.Stem {
			return file, nil
		}
	}
	if nearest := suggest.Nearest(c.Stem, stems); nearest != "" {
		return "", fmt.Errorf("--case: there is no config %s.yaml; did you mean %q?", c.Stem, nearest)
	}
	return "", fmt.Errorf("--case: there is no config %s.yaml among %d files: name it, or its folder with --config-dir", c.Stem, len(files))
}
