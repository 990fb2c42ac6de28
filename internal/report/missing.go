package report

import (
	"path/filepath"

	"plateau/internal/store"
)

// Missing names the loads that some runs planned and have no point of.
func Missing(runs []*store.Run) (names []string, _ error) {
	for _, run := range runs {
		loads, err := run.Missing()
		if err != nil {
			return nil, err
		}
		for _, load := range loads {
			if len(runs) > 1 {
				load = filepath.Base(run.Dir) + ": " + load
			}
			names = append(names, load)
		}
	}
	return names, nil
}
