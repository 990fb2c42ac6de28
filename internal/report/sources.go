package report

import "path/filepath"

// ShortNames names each of some paths by its last part, or leaves them all whole if two would be confused.
func ShortNames(paths []string) []string {
	names, owners := make([]string, len(paths)), map[string]string{}
	for i, path := range paths {
		names[i] = filepath.Base(path)
		if owner, taken := owners[names[i]]; taken && owner != path || names[i] == "." {
			return paths
		}
		owners[names[i]] = path
	}
	return names
}
