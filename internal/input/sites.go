package input

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/spec"
	"plateau/internal/yamlfile"
)

// sites are the site file or a folder of them, each with the flags laid over it.
type sites struct {
	// single is the one site, or for a folder only the flags.
	single *yaml.Node
	folder string
	// paths has the folder's files by their names, in lower case and without the extension.
	paths map[string][]string
	read  map[string]*yaml.Node
}

func (p *planning) readSites() (err error) {
	var flags, file *yaml.Node
	for _, key := range slices.Sorted(maps.Keys(p.SiteFlags)) {
		flag := p.SiteFlags[key]
		flags = yamlfile.With(flags, p.report.FromFlag(flag.Name, flag.Value), key)
	}
	path := cmp.Or(p.SiteFile, os.Getenv("PLATEAU_SITE"))
	if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
		err = p.sites.list(path)
	} else if path != "" {
		file, err = p.readSite(path)
	}
	p.sites.single = yamlfile.Merge(file, flags)
	return err
}

func (p *planning) readSite(path string) (*yaml.Node, error) {
	site, err := p.report.ReadOne(path)
	if err != nil {
		return nil, fmt.Errorf("the site file: %w", err)
	}
	p.report.JudgeRepeats(p.report.FaultAt)
	p.report.Open(site).Decode(site, "", new(spec.Site))
	return site, nil
}

func (s *sites) list(folder string) error {
	entries, err := os.ReadDir(folder)
	s.folder, s.paths, s.read = folder, map[string][]string{}, map[string]*yaml.Node{}
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		if extension := filepath.Ext(name); extension == ".yaml" || extension == ".yml" {
			name = strings.TrimSuffix(name, extension)
			s.paths[name] = append(s.paths[name], filepath.Join(folder, entry.Name()))
		}
	}
	return err
}

// siteNamed takes the first of the names that the folder has a file for.
func (p *planning) siteNamed(names []string) (site *yaml.Node, err error) {
	s := &p.sites
	for _, name := range names {
		switch paths := s.paths[strings.ToLower(name)]; {
		case len(paths) > 1:
			return nil, fmt.Errorf("its site could be %s", strings.Join(paths, " or "))
		case len(paths) == 1:
			if site = s.read[paths[0]]; site == nil {
				site, err = p.readSite(paths[0])
			}
			s.read[paths[0]] = site
			return yamlfile.Merge(site, s.single), err
		}
	}
	has := cmp.Or(strings.Join(slices.Sorted(maps.Keys(s.paths)), ", "), "no site")
	return nil, fmt.Errorf("there is no %s.yaml in %s, which has %s", names[len(names)-1], s.folder, has)
}
