package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"path/filepath"
	"strconv"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"plateau/internal/yamlfile"
)

// ServerSettings flattens the part of a resolved spec that decides how the server behaves. Where it
// runs is left out, so a path counts only by its last name.
func ServerSettings(resolved *yaml.Node) map[string]string {
	settings := map[string]string{}
	var add func(key string, node *yaml.Node)
	add = func(key string, node *yaml.Node) {
		switch {
		case node == nil:
		case node.Kind == yaml.MappingNode:
			for name, value := range yamlfile.Pairs(node) {
				add(key+"."+name.Value, value)
			}
		case node.Kind == yaml.SequenceNode:
			for i, item := range node.Content {
				add(key+"."+strconv.Itoa(i), item)
			}
		default:
			settings[key] = lastName(node.Value)
		}
	}
	for _, key := range []string{"engine", "model", "packing", "workers"} {
		add(key, yamlfile.Lookup(resolved, key))
	}
	return settings
}

// PointSettings are the server's and those of one planned load, with a hash of them all.
func (j *Job) PointSettings(load *Load) (settings map[string]string, fingerprint string) {
	settings = map[string]string{}
	maps.Copy(settings, j.Settings)
	var add func(key string, value gjson.Result)
	add = func(key string, value gjson.Result) {
		if !value.IsObject() {
			settings[key] = lastName(value.String())
			return
		}
		for name, inner := range value.ForEach {
			add(key+"."+name.Str, inner)
		}
	}
	if load != nil {
		own := *load
		own.SkipRows = 0             // it follows from the other loads
		text, _ := json.Marshal(own) // a plan is plain data
		add("load", gjson.ParseBytes(text))
	}
	text, _ := json.Marshal(settings) // with its keys in order
	sum := sha256.Sum256(text)
	return settings, hex.EncodeToString(sum[:8])
}

func lastName(value string) string {
	if filepath.IsAbs(value) {
		return filepath.Base(value)
	}
	return value
}
