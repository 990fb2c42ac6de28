package plan

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// InContainer reports whether the job's processes run in one, where there is a scheduler to start it.
func (j *Job) InContainer() bool { return j.Site.Image != "" && !j.Simulated() }

// Exclusive reports whether the job has its nodes to itself, as a benchmark should.
func (j *Job) Exclusive() bool { return j.Site.Exclusive == nil || *j.Site.Exclusive }

// outside is where a path of the container lies on its node. One that no mount covers is in the
// image, or mounted by the cluster's own settings.
func (j *Job) outside(path string) (_ string, mounted bool) {
	if !j.InContainer() || !filepath.IsAbs(path) {
		return path, !j.InContainer()
	}
	outer, longest := path, -1
	for _, mount := range j.Site.Mounts {
		parts := strings.Split(mount, ":")
		source, target := parts[0], filepath.Clean(parts[min(1, len(parts)-1)])
		if rest, err := filepath.Rel(target, path); err == nil && filepath.IsLocal(rest) && len(target) > longest {
			outer, longest = filepath.Join(source, rest), len(target)
		}
	}
	return outer, longest >= 0
}

// SeenFromNode returns a copy of the job for a client that runs outside the workers' container.
func (j Job) SeenFromNode() Job {
	c := &j.Client
	if model, _ := j.outside(c.Model); model != c.Model {
		c.Model, c.ServedModelName = model, cmp.Or(c.ServedModelName, c.Model)
	}
	c.Tokenizer, _ = j.outside(c.Tokenizer)
	j.Loads = slices.Clone(j.Loads)
	for i := range j.Loads {
		path := &j.Loads[i].Traffic.DatasetPath
		*path, _ = j.outside(*path)
	}
	return j
}

// NodePaths must exist on every node of the job.
func (j *Job) NodePaths() (paths []string) {
	if j.InContainer() {
		paths = append(paths, j.Site.Image)
		for _, mount := range j.Site.Mounts {
			source, _, _ := strings.Cut(mount, ":")
			paths = append(paths, source)
		}
	}
	for _, input := range j.Inputs {
		if path, mounted := j.outside(input); mounted {
			paths = append(paths, path)
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
}

// Ports are all that the job's processes may bind.
func (j *Job) Ports() (ports []int) {
	for i := range j.Processes {
		p := &j.Processes[i]
		ports = append(append(ports, p.Port), p.OtherPorts...)
	}
	slices.Sort(ports)
	return slices.DeleteFunc(slices.Compact(ports), func(port int) bool { return port == 0 })
}
