package engine

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/spec"
	"plateau/internal/yamlfile"
)

// Options reads the few of an engine's own keys that planning depends on.
type Options struct {
	File *yamlfile.File
	Root *yaml.Node
}

// Find returns the first of several spellings that is given. A dot leads into a map.
func (o Options) Find(spellings ...string) (key string, value *yaml.Node) {
	for _, key := range spellings {
		if value := yamlfile.Lookup(o.Root, strings.Split(key, ".")...); !yamlfile.IsNull(value) {
			return key, value
		}
	}
	return "", nil
}

// Read decodes an option, and returns the zero value if it is not given.
func Read[T any](o Options, spellings ...string) (value T) {
	if key, node := o.Find(spellings...); node != nil {
		o.File.Decode(node, key, &value)
	}
	return value
}

// Count reads an option that is a number of things.
func (o Options) Count(least int, spellings ...string) (n int) {
	if key, node := o.Find(spellings...); node != nil {
		o.File.Decode(node, key, &n)
		spec.Within(o.File, &n, least, 1<<30)
	}
	return max(n, 0)
}

// Length reads a number of tokens. It is zero for one such as 32k or auto, which is for the engine to read.
func (o Options) Length(spellings ...string) (n int) {
	if _, node := o.Find(spellings...); node != nil {
		n, _ = strconv.Atoi(node.Value)
	}
	return max(n, 0)
}

// Settle returns what a worker's key says or, without it, what the option of the same meaning says.
// The two may not disagree.
func Settle[T comparable](o Options, key *T, option T, spellings ...string) T {
	name, given := o.Find(spellings...)
	if given == nil {
		return *key
	}
	if o.File.Given(key) && *key != option {
		o.File.Fault(key, "is %v, but the option %s is %v (%s)", *key, name, option, o.File.Where(given))
	}
	return option
}

// Size settles a degree of parallelism, which is 1 unless it is given.
func (o Options) Size(key *int, spellings ...string) int {
	return min(max(Settle(o, key, o.Count(1, spellings...), spellings...), 1), 1<<16)
}

// RefuseKeys records a fault for each of a worker's keys that is given but that the engine cannot honour.
func RefuseKeys(s *spec.Spec, fields ...any) {
	for _, field := range fields {
		if s.File.Given(field) {
			s.File.Fault(field, "is not supported for the %s engine", s.Engine)
		}
	}
}

// Speller turns options into flags.
type Speller struct {
	// Ours are the flags that plateau gives itself, and Handled those that it has already spelled.
	Ours, Handled []string
	// Short reports whether a name takes one dash.
	Short func(name string) bool
	// Negates is set when false is spelled --no-NAME. Otherwise, and for the flags in Plain, it leaves the flag out.
	Negates bool
	Plain   []string
}

// Flags spells each option: true is the flag alone, a list gives several values, and a map is JSON.
func (sp Speller) Flags(o Options) (args []string) {
	for key, value := range yamlfile.Pairs(o.Root) {
		bare := strings.TrimLeft(strings.ReplaceAll(key.Value, "_", "-"), "-")
		name, same := "--"+bare, func(other string) bool { return yamlfile.SameKey(other, bare) }
		if sp.Short != nil && sp.Short(bare) {
			name = "-" + bare
		}
		switch isBool := value.ShortTag() == "!!bool"; {
		case slices.ContainsFunc(sp.Ours, same):
			o.File.FaultAt(key, "%s is set by plateau, and cannot be an option", key.Value)
		case slices.ContainsFunc(sp.Handled, same):
		case yamlfile.IsNull(value), isBool && strings.EqualFold(value.Value, "true"):
			args = append(args, name)
		case isBool && sp.Negates && !slices.ContainsFunc(sp.Plain, same):
			args = append(args, "--no-"+bare)
		case !isBool:
			args = append(args, name)
			for _, item := range yamlfile.Items(value) {
				args = append(args, cmp.Or(item.Value, asJSON(o.File, item)))
			}
		}
	}
	return args
}

func asJSON(file *yamlfile.File, node *yaml.Node) string {
	if node.Kind == yaml.ScalarNode {
		return ""
	}
	var value any
	file.Decode(node, "options", &value)
	text, err := json.Marshal(value)
	if err != nil {
		file.FaultAt(node, "cannot be passed as JSON: %v", err)
	}
	return string(text)
}

// RedundantExperts is how many replicas a worker's EPLB slots leave room for.
func RedundantExperts(s *spec.Spec, w *spec.Worker) int {
	if w.Experts == 0 {
		s.File.Fault(&w.EPLBSlots, "needs experts, the model's own number, since %s takes the difference", s.Engine)
	}
	return w.EPLBSlots - w.Experts
}

// WriteFile renders a job's file, unless another worker of the group has, and returns its path.
func WriteFile(s *spec.Spec, files map[string]string, name string, content func() *yaml.Node) string {
	if _, written := files[name]; !written {
		text, err := s.File.SharedText(cmp.Or(content(), yamlfile.Map()))
		if files[name] = text; err != nil {
			s.File.Fault(&s.Workers, "%s cannot be written: %v", name, err)
		}
	}
	return Dir + "/" + name
}

// Args is a command line being built.
type Args []string

// AddIf appends arguments if they are wanted.
func (a *Args) AddIf(wanted bool, args ...string) {
	if wanted {
		*a = append(*a, args...)
	}
}
