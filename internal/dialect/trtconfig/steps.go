package trtconfig

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/spec"
	"plateau/internal/yamlfile"
)

// installation is the part of the harness's environment that replaces the image's TensorRT-LLM.
type installation struct {
	Wheel         string `yaml:"trtllm_wheel_path"`
	Repo          string `yaml:"trtllm_repo"`
	Build         bool   `yaml:"build_wheel"`
	Architectures string `yaml:"cuda_architectures"`
}

func (t *translator) install(i *installation) *yaml.Node {
	named := func(path string) bool { return path != "" && !spec.IsPlaceholder(path) }
	switch {
	case named(i.Wheel):
		return yamlfile.Placed(yamlfile.Map("wheel", t.From(&i.Wheel, i.Wheel), "extras", "devel"), t.NodeOf(&i.Wheel))
	case !named(i.Repo):
		return nil
	}
	var build *yaml.Node
	if i.Build {
		argv := []string{"python3", "./scripts/build_wheel.py", "--trt_root", "/usr/local/tensorrt", "--benchmarks", "--use_ccache", "--clean"}
		if i.Architectures != "" {
			argv = append(argv, "--cuda_architectures", i.Architectures)
		}
		build = yamlfile.Value(argv)
	}
	return yamlfile.Placed(yamlfile.Map("checkout", t.From(&i.Repo, i.Repo), "extras", "devel", "build", build), t.NodeOf(&i.Repo))
}

// accuracy has a map of tasks or, in older files, their names with one set of keys for all.
type accuracy struct {
	Enabled      bool       `yaml:"enable_accuracy_test"`
	Env          *yaml.Node `yaml:"env_var"`
	Tasks        *yaml.Node `yaml:"tasks"`
	accuracyTask `yaml:",inline"`
}

type accuracyTask struct {
	Client    string     `yaml:"model"`
	ModelArgs string     `yaml:"model_args_extra"`
	Flags     *yaml.Node `yaml:"extra_kwargs"`
}

func (t *translator) accuracy(a *accuracy) (tasks []*yaml.Node) {
	if !a.Enabled {
		return nil
	}
	if !yamlfile.IsNull(a.Tasks) && a.Tasks.Kind == yaml.MappingNode {
		for name, keys := range yamlfile.Pairs(a.Tasks) {
			task := &accuracyTask{}
			t.Decode(keys, "accuracy.tasks."+name.Value, task)
			tasks = append(tasks, t.accuracyTask(name, name.Value, task, a.Env))
		}
	} else {
		for _, names := range yamlfile.Items(a.Tasks) {
			for name := range strings.SplitSeq(names.Value, ",") {
				tasks = append(tasks, t.accuracyTask(names, strings.TrimSpace(name), &a.accuracyTask, a.Env))
			}
		}
	}
	if len(tasks) == 0 {
		t.Fault(&a.Enabled, "is set, but there are no tasks")
	}
	return tasks
}

func (t *translator) accuracyTask(at *yaml.Node, name string, task *accuracyTask, env *yaml.Node) *yaml.Node {
	const completions, chat = "local-completions", "local-chat-completions"
	spec.OneOf(t, &task.Client, completions, chat)
	api, file, args := map[string]string{chat: spec.Chat}[task.Client], "", []string{}
	for flag, value := range yamlfile.Pairs(task.Flags) {
		var set bool
		switch {
		case flag.Value == "custom_config":
			file = t.under(spec.RepoFolder, value.Value)
		case value.Kind != yaml.ScalarNode:
			t.FaultAt(value, "%s: want text, a number, true or false, to give lm_eval", flag.Value)
		case value.ShortTag() != "!!bool":
			args = append(args, "--"+flag.Value+"="+value.Value)
		case value.Decode(&set) == nil && set:
			args = append(args, "--"+flag.Value)
		}
	}
	return yamlfile.Placed(yamlfile.Map(
		"task", name, "api", cmp.Or(api, spec.Completions), "model_args", task.ModelArgs, "task_file", file, "args", args, "env", env,
	), at)
}

// listed is a node for the tasks, each once though several clients name it, or nil if there are none.
func listed(tasks []*yaml.Node) *yaml.Node {
	if len(tasks) == 0 {
		return nil
	}
	seen := map[string]bool{}
	tasks = slices.DeleteFunc(tasks, func(task *yaml.Node) bool {
		name := yamlfile.Lookup(task, "task")
		repeated := name != nil && seen[name.Value]
		if name != nil {
			seen[name.Value] = true
		}
		return repeated
	})
	return yamlfile.Placed(yamlfile.Value(tasks), tasks[0])
}
