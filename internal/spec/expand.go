package spec

import (
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/yamlfile"
)

const maxBases = 64

// Inherit lays a document over the files that it extends.
func Inherit(report *yamlfile.Report, root *yaml.Node) (*yaml.Node, error) {
	return inherit(report, root, nil, new(0))
}

func inherit(report *yamlfile.Report, root *yaml.Node, chain []string, bases *int) (*yaml.Node, error) {
	path, _ := filepath.Abs(report.PathOf(root)) // fails only without a working directory
	chain = append(chain, path)
	var merged *yaml.Node
	for _, name := range yamlfile.Items(yamlfile.Lookup(root, "extends")) {
		next := name.Value
		if !filepath.IsAbs(next) {
			next = filepath.Join(filepath.Dir(report.PathOf(root)), next)
		}
		if absolute, _ := filepath.Abs(next); slices.Contains(chain, absolute) {
			return nil, fmt.Errorf("%s: extends: a cycle: %s", report.Where(name), strings.Join(append(chain, absolute), " extends "))
		}
		if *bases++; *bases > maxBases {
			return nil, fmt.Errorf("%s: extends: more than the limit of %d files", report.Where(name), maxBases)
		}
		base, err := report.ReadOne(next)
		if err != nil {
			return nil, fmt.Errorf("%s: extends: %w", report.Where(name), err)
		}
		if base, err = inherit(report, base, chain, bases); err != nil {
			return nil, err
		}
		merged = yamlfile.Merge(merged, yamlfile.Without(base, "name"))
	}
	return yamlfile.Merge(merged, yamlfile.Without(root, "extends")), nil
}

// Expand yields a checked spec for each point of a document's sweep. Faults are left in the report, so
// that those which planning finds are reported with them; sound tells whether a spec has none.
func Expand(report *yamlfile.Report, root *yaml.Node, path string) iter.Seq2[*Spec, bool] {
	dir, _ := filepath.Abs(filepath.Dir(path)) // fails only without a working directory
	stem := SafeName(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	return func(yield func(s *Spec, sound bool) bool) {
		defer func() { report.Context = "" }()
		for document := range sweep(report, root, stem) {
			before := report.Faults()
			s := &Spec{File: report.Open(document), Name: stem, Dir: dir}
			if s.File.Decode(document, "", s); document.Kind != yaml.MappingNode {
				return
			}
			for _, reason := range s.CannotRun {
				report.WarnAt(s.File.NodeOf(&s.CannotRun), "%s", reason)
			}
			s.check()
			s.locate()
			if !yield(s, report.Faults() == before) {
				return
			}
		}
	}
}
