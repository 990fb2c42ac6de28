package spec

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"plateau/internal/yamlfile"
)

// Site holds the facts about a cluster. Flags beat the site file, which beats a spec's own site.
type Site struct {
	Partition string    `json:"partition,omitempty" yaml:"partition"`
	Account   string    `json:"account,omitempty" yaml:"account"`
	Time      TimeLimit `json:"time,omitempty" yaml:"time"`
	JobName   string    `json:"job_name,omitempty" yaml:"job_name"`
	// Sbatch has further arguments for sbatch.
	Sbatch []string `json:"sbatch,omitempty" yaml:"sbatch"`
	Image  string   `json:"image,omitempty" yaml:"image"`
	Mounts []string `json:"mounts,omitempty" yaml:"mounts"`

	// Models and Datasets are folders. ModelPaths places models, by name, that are elsewhere.
	Models     string            `json:"models,omitempty" yaml:"models"`
	ModelPaths map[string]string `json:"-" yaml:"model_paths"`
	Datasets   string            `json:"datasets,omitempty" yaml:"datasets"`
	// Repo is a checkout of the engine, in which other tools' configs name files.
	Repo string `json:"repo,omitempty" yaml:"repo"`

	// NodePaths are folders whose content only compute nodes can see.
	NodePaths []string `json:"node_paths,omitempty" yaml:"node_paths"`
	// Binaries is a folder with plateau built for the nodes' architecture.
	Binaries string `json:"binaries,omitempty" yaml:"binaries"`

	// Exclusive is false where a job should share its nodes with others.
	Exclusive   *bool `json:"exclusive,omitempty" yaml:"exclusive"`
	GPUsPerNode int   `json:"gpus_per_node,omitempty" yaml:"gpus_per_node"`
	// RequestGPUs is false where Slurm hands out whole nodes and knows nothing of GPUs.
	RequestGPUs *bool `json:"request_gpus,omitempty" yaml:"request_gpus"`
	// NVLinkDomain is the number of nodes in one, such as 18 for an NVL72 rack.
	NVLinkDomain int `json:"nvlink_domain,omitempty" yaml:"nvlink_domain"`
	// Segment says whether sbatch takes --segment. Nil is yes if there are NVLink domains.
	Segment *bool `json:"segment,omitempty" yaml:"segment"`
}

// Placeholders in a worker's options for the site's folders.
const (
	ModelsFolder = "{models}"
	RepoFolder   = "{repo}"
)

// TimeLimit is written as Slurm writes one, or as 90m or 2h.
type TimeLimit time.Duration

var slurmTime = regexp.MustCompile(`^(?:(\d{1,4})-)?(\d{1,7})(?::(\d{1,7}))?(?::(\d{1,7}))?$`)

// UnmarshalText takes M, M:S, H:M:S, D-H, D-H:M and D-H:M:S as sbatch does. It sees the text, so an
// unquoted 12:00:00 is twelve hours, though YAML 1.1 makes a number of it.
func (t *TimeLimit) UnmarshalText(text []byte) error {
	limit, _ := time.ParseDuration(string(text)) // zero is refused below
	if parts := slurmTime.FindStringSubmatch(strings.TrimSpace(string(text))); parts != nil {
		units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
		if parts[1] == "" && parts[4] == "" {
			units = []time.Duration{0, time.Minute, time.Second, 0}
		}
		for i, unit := range units {
			n, _ := strconv.Atoi(parts[i+1]) // a part that is absent is zero
			limit += time.Duration(n) * unit
		}
	}
	if *t = TimeLimit(limit); limit < time.Second {
		return fmt.Errorf("want a time limit such as 02:00:00, 1-12:00:00 or 90m, found %.60q", text)
	}
	return nil
}

// MarshalText writes hours, minutes and seconds.
func (t TimeLimit) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

func (t TimeLimit) String() string {
	seconds := int(time.Duration(t).Seconds())
	return fmt.Sprintf("%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

var (
	placeholder        = regexp.MustCompile(`^<[A-Za-z][\w -]*>(/|$)`)
	placeholderForPath = regexp.MustCompile(`(?i)path|dir|file|model|/`)
)

// IsPlaceholder reports whether a value is, or starts with, something like <partition>.
func IsPlaceholder(value string) bool {
	return strings.HasPrefix(value, "<") && placeholder.MatchString(value)
}

func (s *Site) check(file *yamlfile.File) {
	Within(file, &s.GPUsPerNode, 0, 1024)
	Within(file, &s.NVLinkDomain, 0, maxGPUs)
	facts := []*string{&s.Partition, &s.Account, &s.JobName, &s.Image, &s.Models, &s.Datasets, &s.Repo}
	for _, list := range [][]string{s.Mounts, s.Sbatch} {
		for i := range list {
			facts = append(facts, &list[i])
		}
	}
	for _, fact := range facts {
		if controlChars.MatchString(*fact) {
			file.Fault(fact, "has a line break or another control character")
		} else if IsPlaceholder(*fact) {
			file.Warn(fact, "%s is a placeholder, and is left out: give the value in a site file or by a flag", *fact)
			*fact = ""
		}
	}
	s.Mounts, s.Sbatch = strings.FieldsFunc(strings.Join(s.Mounts, ","), func(c rune) bool { return c == ',' }), strings.FieldsFunc(strings.Join(s.Sbatch, "\n"), func(c rune) bool { return c == '\n' })
}

// Origins says where each fact that is given came from.
func (s *Site) Origins(file *yamlfile.File) map[string]string {
	origins := map[string]string{}
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		if !value.IsZero() && (value.Kind() != reflect.Slice || value.Len() > 0) {
			origins[field.Tag.Get("yaml")] = file.Where(file.NodeOf(value.Addr().Interface()))
		}
	}
	return origins
}
