// Package lmeval reads the results of EleutherAI's lm_eval.
package lmeval

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"plateau/internal/result"
	"plateau/internal/suggest"
)

// Headline is the metric that holds the score to be judged.
const Headline = "accuracy"

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Scores reads a task's from the folder that was lm_eval's --output_path. Scores are named METRIC,FILTER;
// the one judged is the wanted one, with or without its filter, or else the first.
func Scores(dir, task, wanted string) (metrics result.Metrics, judged string, err error) {
	paths, _ := fs.Glob(os.DirFS(dir), "*/results_*.json") // the pattern is sound
	if len(paths) != 1 {
		return nil, "", fmt.Errorf("lm_eval left %d results files in %s, not one", len(paths), dir)
	}
	path := filepath.Join(dir, paths[0])
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, "", err
	}
	// gjson keeps the order of keys, and takes the NaN that Python writes.
	scores := gjson.GetBytes(data, "results."+gjson.Escape(task))
	metrics = result.Metrics{}
	var names []string
	for key, value := range scores.ForEach {
		metric, _, filtered := strings.Cut(key.Str, ",")
		if !filtered || value.Type != gjson.Number || !gjson.Valid(value.Raw) {
			continue
		}
		metrics[Headline+"_"+notInName.ReplaceAllString(strings.ToLower(strings.TrimSuffix(key.Str, ",none")), "_")] = value.Num
		if !strings.HasSuffix(metric, "_stderr") {
			names = append(names, key.Str)
		}
	}
	i := slices.IndexFunc(names, func(name string) bool { return wanted == "" || name == wanted || strings.HasPrefix(name, wanted+",") })
	switch {
	case len(names) == 0:
		return nil, "", fmt.Errorf("%s has no scores for %s", path, task)
	case i < 0:
		return nil, "", fmt.Errorf("%s has no score %q for %s; %s", path, wanted, task, suggest.Hint(wanted, names))
	}
	metrics[Headline] = scores.Get(gjson.Escape(names[i])).Num
	if spread := scores.Get(gjson.Escape(strings.Replace(names[i], ",", "_stderr,", 1))); spread.Type == gjson.Number && gjson.Valid(spread.Raw) {
		metrics[Headline+"_stderr"] = spread.Num
	}
	return metrics, names[i], nil
}
