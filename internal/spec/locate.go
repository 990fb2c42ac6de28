package spec

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/yamlfile"
)

// locate finds the model, the datasets and the files that options name, from the site's folders.
func (s *Spec) locate() {
	site := &s.Site
	for _, folder := range []*string{&site.Models, &site.Datasets, &site.Repo, &site.Binaries} {
		*folder = s.anchor(folder, *folder)
	}
	s.locateModel()
	s.locateSteps()
	for i := range s.Loads {
		path := &s.Loads[i].DatasetPath
		beside, folder := s.anchor(path, *path), cmp.Or(site.Datasets, site.Models)
		switch {
		case IsPlaceholder(*path):
			s.Need(path, "%s is a placeholder: name the dataset with --set loads.dataset_path=FILE", *path)
		case folder == "" || beside == *path || exists(beside) && site.Datasets == "" || exists(beside) && !exists(filepath.Join(folder, *path)):
			*path = beside
		default:
			*path = filepath.Join(folder, *path)
		}
	}
	for _, w := range s.Workers.All() {
		s.locateOptions(w)
	}
}

func (s *Spec) locateModel() {
	label, site := s.Model, &s.Site
	switch beside := s.anchor(&s.Model, label); {
	case site.ModelPaths[label] != "":
		s.Model = s.anchor(&site.ModelPaths, site.ModelPaths[label])
	case s.ModelDir != "" && site.Models != "":
		s.Model = filepath.Join(site.Models, s.ModelDir)
	case s.ModelDir != "":
		s.Need(&s.Model, "%s is in a folder that is not known: give the one that holds %s with --models, or the path with --model", label, s.ModelDir)
	case IsPlaceholder(label):
		s.Need(&s.Model, "%s is a placeholder: name the model with --model", label)
	case exists(beside):
		s.Model = beside
	case site.Models != "" && exists(filepath.Join(site.Models, label)):
		s.Model = filepath.Join(site.Models, label)
	}
	if beside := s.anchor(&s.Tokenizer, s.Tokenizer); s.Tokenizer == ModelTokenizer {
		s.Tokenizer = s.Model
	} else if s.Tokenizer != ServerTokenizer && exists(beside) {
		s.Tokenizer = beside
	}
}

// inFolder fills in the site's folder with which a field's path may begin.
func (s *Spec) inFolder(field any, path string) (_ string, found bool) {
	for _, folder := range [][3]string{{ModelsFolder, s.Site.Models, "--models"}, {RepoFolder, s.Site.Repo, "--repo"}} {
		if rest, inside := strings.CutPrefix(path, folder[0]); inside && folder[1] == "" {
			s.Need(field, "%s is in a folder that is not known: give it with %s", path, folder[2])
			return path, false
		} else if inside {
			return folder[1] + rest, true
		}
	}
	return path, true
}

func (s *Spec) locateOptions(w *Worker) {
	w.Options = yamlfile.Rewrite(w.Options, func(scalar *yaml.Node) *yaml.Node {
		if IsPlaceholder(scalar.Value) {
			record := s.File.WarnAt // it may be a model's token, such as <think>
			if placeholderForPath.MatchString(scalar.Value) {
				record = s.File.FaultAt
			}
			record(scalar, "%s looks like a placeholder, and the engine would be given it as it stands", scalar.Value)
		}
		if path, _ := s.inFolder(&w.Options, scalar.Value); path != scalar.Value {
			return yamlfile.Placed(yamlfile.Value(path), scalar)
		}
		return scalar
	})
	path, found := s.inFolder(&w.Options, w.OptionsFile)
	if path == "" || !found {
		return
	}
	base, err := s.File.ReadOne(s.anchor(&w.OptionsFile, path))
	if s.File.JudgeRepeats(s.File.WarnAt); err != nil {
		s.Need(&w.OptionsFile, "%v", err)
		return
	}
	for key, value := range yamlfile.Pairs(w.Options) {
		base = yamlfile.With(base, value, key.Value)
	}
	w.Options = base
}

// anchor makes a path absolute, from the folder of the file that a field was given in.
func (s *Spec) anchor(field any, path string) string {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	absolute, _ := filepath.Abs(filepath.Join(filepath.Dir(s.File.PathOf(s.File.NodeOf(field))), path)) // fails only without a working directory
	return absolute
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
