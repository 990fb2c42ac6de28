package results

import "path/filepath"

// SourceNames names each point's source by the last part of its path, or leaves all paths whole if two
// would be confused.
func (s *Set) SourceNames() []string {
	names, paths, owners := make([]string, len(s.Points)), make([]string, len(s.Points)), map[string]string{}
	confused := false
	for i := range s.Points {
		paths[i], names[i] = s.Points[i].Source, filepath.Base(s.Points[i].Source)
		owner, taken := owners[names[i]]
		confused, owners[names[i]] = confused || taken && owner != paths[i], paths[i]
	}
	if confused {
		return paths
	}
	return names
}
