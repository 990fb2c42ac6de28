package input

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/dialect/inferencex"
	"plateau/internal/dialect/trtconfig"
	"plateau/internal/spec"
	"plateau/internal/yamlfile"
)

// addRows plans the config of each row of an InferenceX matrix. A row that cannot be run is a fault,
// since leaving it out would pass for a whole sweep.
func (p *planning) addRows(rows []*yaml.Node, path string) error {
	p.report.JudgeRepeats(p.report.FaultAt)
	defer func() { p.report.Context = "" }()
	for i, node := range rows {
		p.report.Context = fmt.Sprint("row ", i+1) // a matrix is printed on one line
		if row := inferencex.DecodeRow(&p.report, node); row != nil {
			if err := p.addRow(row, path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *planning) addRow(row *inferencex.Row, rowsPath string) error {
	before, context := p.report.Faults(), p.report.Context
	site, err := p.siteOf(row)
	if err != nil {
		row.File.Fault(&row.Runner, "%v", err)
	}
	path := p.findConfig(row.ConfigFile, site, rowsPath)
	if path == "" {
		row.FaultInConfigFile("%s is not found: %s", row.ConfigFile, row.Hint("name the checkout with --repo, or the config's own folder with --config-dir"))
		return nil
	}
	root, err := p.report.ReadOne(path)
	if err != nil {
		return err
	}
	if !trtconfig.Recognizes(root) && cmp.Or(yamlfile.Lookup(root, "loads"), yamlfile.Lookup(root, "extends")) == nil {
		row.FaultInConfigFile("%s is neither a config of TensorRT-LLM's harness nor a spec: %s", path, row.Hint("see `plateau plan --help`"))
		return nil
	}
	if err = p.addRoot(root, source{path: path, site: site, row: row}); err == nil && p.report.Faults() == before {
		p.report.Context = context
		row.CheckComplete()
	}
	return err
}

// siteOf keeps one site from standing for two kinds of hardware, which result rows would then misname.
func (p *planning) siteOf(row *inferencex.Row) (*yaml.Node, error) {
	if p.sites.folder != "" {
		return p.siteNamed(row.SiteNames())
	}
	if p.firstRow = cmp.Or(p.firstRow, row); p.sites.single != nil && p.firstRow.GPU() != row.GPU() {
		return nil, fmt.Errorf("%s and %s cannot share a site: give --site a folder with a file for each", p.firstRow.Runner, row.Runner)
	}
	return p.sites.single, nil
}

// findConfig looks for a file that is named from the root of InferenceX's checkout.
func (p *planning) findConfig(name string, site *yaml.Node, rowsPath string) string {
	var candidates, roots []string
	for _, dir := range p.ConfigDirs {
		candidates = append(candidates, filepath.Join(dir, name), filepath.Join(dir, filepath.Base(name)))
	}
	if filepath.IsAbs(name) {
		roots = []string{"/"}
	} else {
		if repo := yamlfile.Lookup(site, "repo"); repo != nil {
			roots = append(roots, p.located(repo))
		}
		roots = append(roots, cmp.Or(os.Getenv("GITHUB_WORKSPACE"), "."), ".")
		for dir, _ := filepath.Abs(rowsPath); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			roots = append(roots, filepath.Dir(dir))
		}
	}
	for _, root := range roots {
		candidates = append(candidates, filepath.Join(root, name))
	}
	for _, path := range candidates {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path
		}
	}
	return ""
}

// located is a path as seen from the file that gives it.
func (p *planning) located(path *yaml.Node) string {
	if rest, inHome := strings.CutPrefix(path.Value, "~/"); inHome {
		return filepath.Join(os.Getenv("HOME"), rest)
	} else if filepath.IsAbs(path.Value) {
		return path.Value
	}
	return filepath.Join(filepath.Dir(p.report.PathOf(path)), path.Value)
}

// namedApart adds the runner, then the concurrency, and at last a number to the name of a config that several rows use.
func (p *planning) namedApart(document *yaml.Node, from source) *yaml.Node {
	name := spec.SafeName(trtconfig.Stem(from.path))
	if given := yamlfile.Lookup(document, "name"); !yamlfile.IsNull(given) {
		name = given.Value
	}
	for _, suffix := range []string{from.row.Runner, fmt.Sprint("con", from.row.Conc[0]), fmt.Sprint(len(p.rowNames) + 1)} {
		if p.rowNames[name] {
			name += "-" + spec.SafeName(suffix)
			document = yamlfile.With(document, from.row.File.From(&from.row.Runner, name), "name")
		}
	}
	p.rowNames[name] = true
	return document
}
