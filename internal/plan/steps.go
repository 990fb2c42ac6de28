package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"plateau/internal/engine"
	"plateau/internal/spec"
)

// Evaluation is an accuracy task. Its process leaves lm_eval's results under the job's folder, in Name.
type Evaluation struct {
	engine.Process
	Task    string  `json:"task"`
	Metric  string  `json:"metric,omitempty"`
	Minimum float64 `json:"minimum,omitempty"`
}

// Step is a process that runs to its end, once on each of a job's first nodes.
func Step(name string, nodes int, argv ...string) engine.Process {
	p := engine.Process{Name: name, Role: name, Argv: argv, Ranks: nodes}
	for node := range nodes {
		p.Placement = append(p.Placement, engine.Share{Node: node, GPUs: []int{}})
	}
	return p
}

func (p *planner) addSetup(job *Job) {
	install := p.Install
	source := cmp.Or(install.Wheel, install.Checkout)
	if source == "" {
		return
	}
	if p.rehearsing {
		job.Rehearsal = append(job.Rehearsal, "nothing is installed")
		return
	}
	if len(install.Build) > 0 {
		job.Setup = append(job.Setup, Step("build", 1, append([]string{"env", "-C", source}, install.Build...)...))
	}
	argv := []string{"pip", "install"}
	if install.Checkout != "" {
		argv = append(argv, "--editable")
	}
	if job.Inputs = append(job.Inputs, source); install.Extras != "" {
		source += "[" + install.Extras + "]"
	}
	job.Setup = append(job.Setup, Step("install", job.Nodes, append(argv, source)...))
}

// addEvaluations gives the accuracy tasks to the first job that serves whole, real replies.
func (p *planner) addEvaluations(jobs []Job) {
	if len(p.Accuracy) == 0 {
		return
	}
	i := slices.IndexFunc(jobs, func(job Job) bool { return job.Mode != spec.CtxOnly && job.Mode != spec.GenOnlyNoContext })
	if i < 0 {
		p.File.Warn(&p.Accuracy, "is left out, since no job both prefills and decodes")
		return
	}
	job := &jobs[i]
	if p.rehearsing {
		job.Rehearsal = append(job.Rehearsal, "accuracy is not tested")
		return
	}
	if job.Deployment.PerfectRouting {
		p.File.Warn(&p.Accuracy, "means nothing under perfect routing, which ignores the model's choice of experts")
	}
	if strings.Contains(cmp.Or(p.ServedModelName, p.Model), ",") {
		p.File.Fault(&p.Accuracy, "lm_eval cannot be told a model's name that has a comma: give a served_model_name")
	}
	for _, task := range p.Accuracy {
		job.Evaluations = append(job.Evaluations, p.evaluation(job, &task))
	}
}

func (p *planner) evaluation(job *Job, task *spec.Accuracy) Evaluation {
	name, front := "accuracy_"+task.Task, job.Front()
	client, route := "local-completions", "/v1/completions"
	if task.API == spec.Chat {
		client, route = "local-chat-completions", "/v1/chat/completions"
	}
	url := "http://" + engine.Host(front.Placement[0].Node) + ":" + engine.Port(front.Port) + route
	model := "model=" + cmp.Or(p.ServedModelName, p.Model)
	if p.ServedModelName != "" && task.API != spec.Chat { // lm_eval would look for a tokenizer under the served name
		model += ",tokenizer=" + p.Model
	}
	modelArgs := strings.TrimSuffix(model+",base_url="+url+","+task.ModelArgs, ",")
	args := []string{"--model", client, "--tasks", task.Task, "--model_args", modelArgs, "--log_samples", "--output_path", engine.Dir + "/" + name + "/"}
	if task.Files != nil {
		args = append(args, "--include_path", engine.Dir+"/tasks/"+task.Task)
	}
	for file, content := range task.Files {
		job.Files["tasks/"+task.Task+"/"+file] = content
	}
	process := Step(name, 1, engine.CommandLine(&spec.Program{Command: task.Command, Args: task.Args}, []string{"lm_eval"}, args...)...)
	process.Env = map[string]string{}
	if p.APIKey != "" {
		process.Env["OPENAI_API_KEY"] = p.APIKey
	}
	maps.Copy(process.Env, task.Env)
	return Evaluation{Process: process, Task: task.Task, Metric: task.Metric, Minimum: task.Minimum}
}

// Planned names all that a job measures: its loads, and then its evaluations.
func (j *Job) Planned() (names []string) {
	for i := range j.Loads {
		if l := &j.Loads[i]; !l.Traffic.Unsent || len(j.Evaluations) == 0 {
			names = append(names, l.Name)
		}
	}
	for i := range j.Evaluations {
		names = append(names, j.Evaluations[i].Name)
	}
	return names
}
