package spec

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Install puts a build of the engine into the job's container before any worker starts.
type Install struct {
	// Wheel or else Checkout is what pip installs, with Extras in brackets.
	Wheel    string `yaml:"wheel"`
	Checkout string `yaml:"checkout"`
	Extras   string `yaml:"extras"`
	// Build runs in the checkout first, on one node.
	Build []string `yaml:"build"`
}

// Accuracy is a task that lm_eval runs against the server after the loads.
type Accuracy struct {
	Task string `yaml:"task"`
	API  string `yaml:"api" choices:"completions,chat"`
	// ModelArgs follow the model and the URL in lm_eval's --model_args.
	ModelArgs string `yaml:"model_args"`
	// TaskFile defines the task. In it, the name of each variable of Env stands for its value.
	TaskFile string `yaml:"task_file"`
	// Metric is the score to judge, as lm_eval's results name it. The default is the task's first.
	Metric  string            `yaml:"metric"`
	Minimum float64           `yaml:"minimum"`
	Command []string          `yaml:"command"`
	Args    []string          `yaml:"args"`
	Env     map[string]string `yaml:"env"`

	// Files are the task's definition and its helpers, by name.
	Files map[string]string
}

func (s *Spec) checkSteps() {
	faults, install := s.File, &s.Install
	switch {
	case install.Wheel != "" && install.Checkout != "":
		faults.Fault(&install.Checkout, "and wheel both name what to install: keep one")
	case install.Checkout == "" && len(install.Build) > 0:
		faults.Fault(&install.Build, "needs a checkout to run in")
	case install.Wheel+install.Checkout != "" && s.Site.Image == "":
		s.Need(install, "needs site.image: it installs into the job's container, never into an environment that outlives the job")
	}
	tasks := map[string]bool{}
	for i := range s.Accuracy {
		a := &s.Accuracy[i]
		if a.Task == "" {
			faults.Fault(&a.Task, "is needed: one of lm_eval's, such as gsm8k")
		} else if tasks[a.Task] {
			faults.Fault(&a.Task, "is listed twice")
		}
		tasks[a.Task] = true
		checkName(faults, &a.Task)
		OneOf(faults, &a.API, Completions, Chat)
		Within(faults, &a.Minimum, 0, 100)
	}
}

func (s *Spec) locateSteps() {
	for _, path := range []*string{&s.Install.Wheel, &s.Install.Checkout} {
		*path = s.anchor(path, *path)
	}
	if wheels, _ := filepath.Glob(s.Install.Wheel); len(wheels) == 1 { // a bad pattern is a plain name
		s.Install.Wheel = wheels[0]
	}
	for i := range s.Accuracy {
		a := &s.Accuracy[i]
		path, found := s.inFolder(&a.TaskFile, a.TaskFile)
		if path == "" || !found {
			continue
		}
		path = s.anchor(&a.TaskFile, path)
		task, err := os.ReadFile(path)
		if err != nil {
			s.Need(&a.TaskFile, "%v", err)
			continue
		}
		var names []string
		for _, name := range longestFirst(a.Env) {
			names = append(names, name, a.Env[name])
		}
		if s.Site.Models != "" {
			names = append(names, "LLM_MODELS_ROOT", s.Site.Models)
		}
		a.Files = map[string]string{filepath.Base(path): strings.NewReplacer(names...).Replace(string(task))}
		if helpers, err := os.ReadFile(filepath.Join(filepath.Dir(path), "utils.py")); err == nil {
			a.Files["utils.py"] = string(helpers)
		}
	}
}

func longestFirst(env map[string]string) []string {
	return slices.SortedFunc(maps.Keys(env), func(a, b string) int { return len(b) - len(a) })
}
