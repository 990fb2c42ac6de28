package plan

import (
	"cmp"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"plateau/internal/engine"
	"plateau/internal/secret"
	"plateau/internal/yamlfile"
)

// Binding is what is known only when a job starts. Whatever it leaves out stays as it was planned.
type Binding struct {
	Hosts []string
	// Ports maps planned ports to those that are used instead.
	Ports        map[int]int
	Dir, Plateau string
}

var placeholders = regexp.MustCompile(`\{(node|listen)\d+\}|__port\d+__|\{dir\}|\{plateau\}`)

// Bound returns a copy of the job with its placeholders filled in.
func (j Job) Bound(b Binding) Job {
	fill := func(text string) string {
		if !strings.Contains(text, "__port") && (b.Dir == "" || !strings.Contains(text, "{")) {
			return text
		}
		return placeholders.ReplaceAllStringFunc(text, b.fill)
	}
	j.Files = maps.Clone(j.Files)
	j.rewriteProcesses(func(process engine.Process) engine.Process {
		process.Port = b.port(process.Port)
		return rewritten(process, fill)
	})
	for name, content := range j.Files {
		j.Files[name] = fill(content)
	}
	return j
}

// rewriteProcesses changes all of a job's, in lists of its own.
func (j *Job) rewriteProcesses(change func(engine.Process) engine.Process) {
	j.Processes, j.Setup, j.Evaluations = slices.Clone(j.Processes), slices.Clone(j.Setup), slices.Clone(j.Evaluations)
	for _, processes := range [][]engine.Process{j.Processes, j.Setup} {
		for i := range processes {
			processes[i] = change(processes[i])
		}
	}
	for i := range j.Evaluations {
		j.Evaluations[i].Process = change(j.Evaluations[i].Process)
	}
}

func (b Binding) port(planned int) int { return cmp.Or(b.Ports[planned], planned) }

func (b Binding) fill(placeholder string) string {
	number, _ := strconv.Atoi(strings.TrimFunc(placeholder, func(r rune) bool { return !unicode.IsDigit(r) })) // the other placeholders have none
	switch {
	case placeholder == engine.Dir:
		return cmp.Or(b.Dir, placeholder)
	case placeholder == engine.Plateau:
		return cmp.Or(b.Plateau, placeholder)
	case placeholder[0] == '_':
		return strconv.Itoa(b.port(number))
	case number < len(b.Hosts):
		if _, err := netip.ParseAddr(b.Hosts[number]); err != nil && placeholder == engine.Listen(number) {
			return "0.0.0.0"
		}
		return b.Hosts[number]
	}
	return placeholder
}

// Shown returns a copy of the job for people and for storage: with its planned ports, and no secrets.
func (j Job) Shown(secrets *secret.Set) Job {
	j = j.Bound(Binding{})
	j.rewriteProcesses(func(process engine.Process) engine.Process {
		process.Env = secrets.HideMap(process.Env)
		return rewritten(process, secrets.Hide)
	})
	j.Files, j.Client.Headers = secrets.HideMap(j.Files), secrets.HideMap(j.Client.Headers)
	if j.Client.APIKey != "" {
		j.Client.APIKey = secret.Mask
	}
	j.Site.Image, j.Site.Sbatch, j.Loads = secrets.Hide(j.Site.Image), slices.Clone(j.Site.Sbatch), slices.Clone(j.Loads)
	for i, arg := range j.Site.Sbatch {
		j.Site.Sbatch[i] = secrets.Hide(arg)
	}
	for i := range j.Loads {
		if body := &j.Loads[i].Traffic.ExtraBody; *body != nil {
			var hidden map[string]any
			_ = secrets.HideTree(yamlfile.Value(*body)).Decode(&hidden) // it was decoded from YAML before
			*body = hidden
		}
	}
	return j
}
