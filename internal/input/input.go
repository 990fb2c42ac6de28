// Package input makes one plan of all that a command line names: our specs, other tools' configs and
// matrix rows, told apart by content, with cases, overrides and the site applied.
package input

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"go.yaml.in/yaml/v4"

	"plateau/internal/dialect/inferencex"
	"plateau/internal/dialect/trtconfig"
	"plateau/internal/plan"
	"plateau/internal/secret"
	"plateau/internal/spec"
	"plateau/internal/suggest"
	"plateau/internal/yamlfile"
)

// Request is a command line's part in planning.
type Request struct {
	Files []string
	// Cases are perf-sanity test ids, whose files are among Files or in ConfigDirs. Those may hold
	// the configs of matrix rows too.
	Cases, ConfigDirs []string
	// Jobs, if there are any, are the ids of the only jobs to keep.
	Jobs      []string
	Overrides []string
	// SiteFile may be a folder, with a file for the runner of each matrix row.
	SiteFile string
	// SiteFlags has, by its key, each fact of the site that a flag gives.
	SiteFlags map[string]SiteFlag
	Model     string
	Packing   string
	plan.Options
}

// SiteFlag is a flag's name and value.
type SiteFlag struct{ Name, Value string }

// Result is a plan with what it was made from.
type Result struct {
	plan.Plan
	// Documents are the inputs as our own specs, before their sweeps are expanded.
	Documents []*yaml.Node
	// Specs has each job's resolved spec, by its id.
	Specs map[string]*yaml.Node
}

type planning struct {
	*Request
	Result
	report    yamlfile.Report
	secrets   *secret.Set
	overrides []yamlfile.Override
	sites     sites
	// firstRow is the matrix row that the others must share their hardware with, if there is one site for all.
	firstRow *inferencex.Row
	// rowNames are those of the specs that rows have made.
	rowNames map[string]bool
}

// source is a file with what is laid over it.
type source struct {
	path string
	site *yaml.Node
	// At most one of these is set: what led to the file.
	perfSanityCase *trtconfig.Case
	row            *inferencex.Row
}

// Plan plans everything, and reports the faults of all files at once. It adds to the known secrets.
func Plan(request *Request, secrets *secret.Set) (*Result, error) {
	p := &planning{Request: request, secrets: secrets, rowNames: map[string]bool{}, Specs: map[string]*yaml.Node{}}
	if err := p.readFlags(); err != nil {
		return nil, err
	}
	var failures []error
	for _, id := range request.Cases {
		failures = append(failures, p.addCase(id))
	}
	if len(request.Cases) == 0 {
		for _, path := range request.Files {
			failures = append(failures, p.addFile(path, nil))
		}
	}
	if err := errors.Join(append(failures, p.report.Err())...); err != nil {
		return nil, err
	}
	p.Warnings = append([]string{}, p.report.Warnings()...)
	return &p.Result, p.keepChosenJobs()
}

func (p *planning) readFlags() (err error) {
	for _, text := range p.Overrides {
		override, err := p.report.ParseOverride(text)
		if err != nil {
			return err
		}
		p.overrides = append(p.overrides, override)
	}
	if err := p.readSites(); err != nil {
		return err
	}
	return p.report.Err()
}

func (p *planning) addCase(id string) error {
	c, err := trtconfig.ParseCase(id)
	if err != nil {
		return err
	}
	folders := p.ConfigDirs
	for _, variable := range []string{"AGG_CONFIG_FOLDER", "DISAGG_CONFIG_FOLDER", "TRTLLM_CONFIG_FOLDER"} {
		if folder := os.Getenv(variable); folder != "" && len(p.Files)+len(p.ConfigDirs) == 0 {
			folders = append(folders, folder)
		}
	}
	path, err := c.Find(p.Files, folders)
	if err != nil {
		return err
	}
	return p.addFile(path, &c)
}

func (p *planning) addFile(path string, c *trtconfig.Case) error {
	if path == "-" {
		path = "/dev/stdin"
	}
	roots, err := p.report.Read(path)
	for i := 0; i < len(roots) && err == nil; i++ {
		switch rows := inferencex.MatrixRows(roots[i]); {
		case rows != nil && c == nil:
			err = p.addRows(rows, path)
		case inferencex.IsMaster(roots[i]):
			err = fmt.Errorf("%[1]s is a master config: choose its rows with `plateau matrix test-config --config-files %[1]s --config-keys KEY`", path)
		case p.sites.folder != "":
			err = fmt.Errorf("%s: only a matrix row chooses among the sites in %s: name one of them with --site", path, p.sites.folder)
		default:
			err = p.addRoot(roots[i], source{path: path, site: p.sites.single, perfSanityCase: c})
		}
	}
	return err
}

func (p *planning) addRoot(root *yaml.Node, from source) (err error) {
	var documents []*yaml.Node
	overrides := p.overrides
	switch {
	case trtconfig.Recognizes(root):
		documents, overrides, err = p.translate(root, from.perfSanityCase)
	case from.perfSanityCase != nil:
		err = fmt.Errorf("%s: --case needs a perf-sanity config; choose among a spec's jobs with --job", from.path)
	case root.Kind == yaml.SequenceNode && len(root.Content) == 0:
		err = fmt.Errorf("%s: the list is empty, as a matrix is when no job passes its filters", p.report.Where(root))
	default:
		root, err = spec.Inherit(&p.report, root)
		documents = []*yaml.Node{root}
	}
	p.report.JudgeRepeats(p.report.FaultAt)
	for i := 0; i < len(documents) && err == nil; i++ {
		err = p.addDocument(documents[i], overrides, from)
	}
	return err
}

// translate applies the overrides that name the config's own keys, and returns those that name ours.
func (p *planning) translate(root *yaml.Node, c *trtconfig.Case) (documents []*yaml.Node, ours []yamlfile.Override, err error) {
	for _, override := range p.overrides {
		if yamlfile.Lookup(root, override.Keys[0]) == nil {
			ours = append(ours, override)
		} else if root, err = override.Apply(root); err != nil {
			return nil, nil, err
		}
	}
	documents = trtconfig.Translate(&p.report, root, c)
	const modelsVariable = "LLM_MODELS_ROOT"
	for i, document := range documents {
		if models := os.Getenv(modelsVariable); models != "" && yamlfile.Lookup(document, "site", "models") == nil {
			documents[i] = yamlfile.With(document, p.report.FromFlag("$"+modelsVariable, models), "site", "models")
		}
	}
	return documents, ours, nil
}

func (p *planning) addDocument(document *yaml.Node, overrides []yamlfile.Override, from source) (err error) {
	if document.Kind != yaml.MappingNode {
		return fmt.Errorf("%s: want keys with values, as `plateau init` shows", p.report.Where(document))
	}
	if from.row != nil {
		document = p.namedApart(from.row.Apply(document, from.site), from)
	}
	if from.site != nil {
		document = yamlfile.With(document, yamlfile.Merge(yamlfile.Lookup(document, "site"), from.site), "site")
	}
	if p.Model != "" {
		document = yamlfile.With(yamlfile.Without(document, "model_dir"), p.report.FromFlag("--model", p.Model), "model")
	}
	if p.Packing != "" {
		document = yamlfile.With(document, p.report.FromFlag("--packing", p.Packing), "packing")
	}
	for _, override := range overrides {
		if document, err = override.Apply(document); err != nil {
			return err
		}
	}
	p.secrets.AddTree(document)
	p.Documents = append(p.Documents, document)
	for s, sound := range spec.Expand(&p.report, document, from.path) {
		for _, w := range s.Workers.All() {
			p.secrets.AddVariables(w.Env) // an expression may have made one
		}
		for _, job := range plan.Make(s, sound, p.Options) {
			if from.row != nil {
				from.row.Check(s, &job.Deployment)
			}
			if other := p.Specs[job.ID]; other != nil {
				p.report.FaultAt(s.File.NodeOf(&s.Name), "there is already a job named %q, from %s", job.ID, p.report.Where(other))
			}
			p.Specs[job.ID], p.Result.Jobs = s.File.Root, append(p.Result.Jobs, job)
		}
		if len(p.Result.Jobs) > spec.MaxSweep {
			return fmt.Errorf("%s: more than the limit of %d jobs", from.path, spec.MaxSweep)
		}
	}
	return nil
}

func (p *planning) keepChosenJobs() error {
	chosen := p.Jobs
	for _, id := range chosen {
		if p.Specs[id] == nil {
			ids := slices.Sorted(maps.Keys(p.Specs))
			return fmt.Errorf("--job: there is no job %q; did you mean %q?", id, cmp.Or(suggest.Nearest(id, ids), ids[0]))
		}
	}
	if len(chosen) > 0 {
		p.Result.Jobs = slices.DeleteFunc(p.Result.Jobs, func(job plan.Job) bool { return !slices.Contains(chosen, job.ID) })
	}
	return nil
}
