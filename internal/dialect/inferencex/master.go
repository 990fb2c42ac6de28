package inferencex

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/dialect/pyjson"
	"plateau/internal/yamlfile"
)

// revision is a form of the master config, with its own generator. The runner file tells which it is.
type revision string

const (
	offlineRevision revision = "offline" // runner types are the file's keys
	mainRevision    revision = "main"    // they stand under labels
)

// Master is the master configs and the runner file, checked.
type Master struct {
	// Warnings are about the files.
	Warnings []string

	revision revision
	entries  []*entry
	runners  runnerFile
	// runnerPath is for messages.
	runnerPath string
}

type runnerFile struct {
	Labels   map[string][]string `yaml:"labels"`
	Hardware map[string]struct {
		DRAMMiB     int `yaml:"available-cpu-dram-mib"`
		GPUsPerNode int `yaml:"gpus-per-node"`
	} `yaml:"hardware"`
}

// identity is what an entry of a master config gives to each of its matrix rows.
type identity struct {
	Image       string `yaml:"image"`
	Model       string `yaml:"model"`
	ModelPrefix string `yaml:"model-prefix"`
	Precision   string `yaml:"precision"`
	Framework   string `yaml:"framework"`
	Runner      string `yaml:"runner"`
	Disagg      bool   `yaml:"disagg"`
}

// components are named on an entry or on its rows.
type components struct {
	Router   *component `yaml:"router"`
	Transfer string     `yaml:"kv-p2p-transfer"`
}

type component struct {
	Name    string `yaml:"name"`
	Version string `yaml:"version"`

	written pyjson.Object
}

type entry struct {
	identity   `yaml:",inline"`
	components `yaml:",inline"`
	Multinode  bool `yaml:"multinode"`
	Scenarios  struct {
		Fixed  []fixedBlock  `yaml:"fixed-seq-len"`
		Replay []replayBlock `yaml:"agentic-coding"`
	} `yaml:"scenarios"`

	key string
}

type fixedBlock struct {
	ISL  int         `yaml:"isl"`
	OSL  int         `yaml:"osl"`
	Rows []searchRow `yaml:"search-space"`
}

type replayBlock struct {
	Duration  int         `yaml:"duration"`
	DRAMShare float64     `yaml:"dram-utilization"`
	Rows      []searchRow `yaml:"search-space"`
}

func (b *replayBlock) SetDefaults() { b.Duration = 1800 }

// sizes are those of one server or worker.
type sizes struct {
	TP          int  `yaml:"tp"`
	PP          int  `yaml:"pp"`
	DCP         int  `yaml:"dcp-size"`
	PCP         int  `yaml:"pcp-size"`
	EP          int  `yaml:"ep"`
	AttentionDP bool `yaml:"dp-attn"`
}

func (s *sizes) SetDefaults() { s.PP, s.DCP, s.PCP, s.EP = 1, 1, 1, 1 }

func (s *sizes) gpus() int { return s.TP * s.PP * s.PCP }

type worker struct {
	Count    int `yaml:"num-worker"`
	sizes    `yaml:",inline"`
	Hardware string   `yaml:"hardware"`
	Settings []string `yaml:"additional-settings"`

	written pyjson.Object
}

type searchRow struct {
	sizes        `yaml:",inline"`
	components   `yaml:",inline"`
	Speculation  string     `yaml:"spec-decoding"`
	Prefill      *worker    `yaml:"prefill"`
	Decode       *worker    `yaml:"decode"`
	First        int        `yaml:"conc-start"`
	Last         int        `yaml:"conc-end"`
	List         []int      `yaml:"conc-list"`
	Offloading   string     `yaml:"offloading"`
	KVOffloading string     `yaml:"kv-offloading"`
	KVBackend    *component `yaml:"kv-offload-backend"`

	// where is the row's file and line, for the faults that only some queries meet.
	where string
}

func (r *searchRow) SetDefaults() {
	r.sizes.SetDefaults()
	r.Speculation, r.Offloading, r.KVOffloading = noSpeculation, noOffload, noOffload
}

const noOffload, dramOffload = "none", "dram"

// ReadMaster reads master configs, and reports the faults of all at once. With no runner file named,
// it takes the one where either revision keeps it, or else the one beside the first config.
func ReadMaster(paths []string, runnerPath string) (*Master, error) {
	var report yamlfile.Report
	m := &Master{runnerPath: cmp.Or(runnerPath, findRunnerFile(paths[0]))}
	roots := make([]*yaml.Node, len(paths))
	var failures []error
	for i, path := range paths {
		var err error
		roots[i], err = report.ReadOne(path)
		failures = append(failures, err)
	}
	if err := errors.Join(append(failures, m.readRunners(&report))...); err != nil {
		return nil, err
	}
	report.JudgeRepeats(report.WarnAt)
	keys := map[string]*yaml.Node{}
	for _, root := range roots {
		if root.Kind != yaml.MappingNode {
			report.FaultAt(root, "want a master config: names, each with its entry")
		}
		for key, value := range yamlfile.Pairs(root) {
			if other := keys[key.Value]; other != nil {
				report.FaultAt(key, "%q is already given at %s", key.Value, report.Where(other))
			} else if strings.Contains(key.Value, "*") {
				report.FaultAt(key, "%q has a *, which --config-keys takes for a pattern", key.Value)
			}
			keys[key.Value] = key
			m.entries = append(m.entries, m.readEntry(&report, key, value))
		}
	}
	if err := report.Err(); err != nil {
		return nil, err
	}
	m.Warnings = report.Warnings()
	return m, nil
}

// IsMaster tells a master config by its first entry.
func IsMaster(root *yaml.Node) bool {
	for _, first := range yamlfile.Pairs(root) {
		return yamlfile.Lookup(first, "scenarios") != nil && yamlfile.Lookup(first, "runner") != nil
	}
	return false
}

func findRunnerFile(config string) string {
	for _, dir := range []string{".github/configs", "configs", filepath.Dir(config)} {
		path := filepath.Join(dir, "runners.yaml")
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

func (m *Master) readRunners(report *yamlfile.Report) error {
	if m.runnerPath == "" {
		return errors.New("there is no runners.yaml in .github/configs, in configs or beside the master config: name it with --runner-config")
	}
	root, err := report.ReadOne(m.runnerPath)
	if err != nil {
		return fmt.Errorf("the runner file: %w", err)
	}
	file, types := report.Open(root), root
	if labels := yamlfile.Lookup(root, "labels"); labels != nil && labels.Kind == yaml.MappingNode {
		m.revision, types = mainRevision, labels
		file.Decode(root, "", &m.runners)
	} else {
		m.revision = offlineRevision
		file.Decode(root, "", &m.runners.Labels)
	}
	for name, nodes := range yamlfile.Pairs(types) {
		if len(yamlfile.Items(nodes)) == 0 {
			report.FaultAt(name, "%s: want a list of nodes, found none", name.Value)
		}
	}
	for name := range yamlfile.Pairs(yamlfile.Lookup(root, "hardware")) {
		if node := m.runners.Hardware[name.Value]; node.DRAMMiB < 1 || node.GPUsPerNode < 1 {
			report.FaultAt(name, "hardware.%s: needs available-cpu-dram-mib and gpus-per-node, both from 1 up", name.Value)
		}
	}
	return nil
}
