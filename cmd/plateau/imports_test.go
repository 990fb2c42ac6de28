package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers are in the order of docs/architecture.md. A package imports only from its own layer and those
// before it. A name covers the packages below it, unless they are named themselves.
var layers = [][]string{
	{"result"},
	{"version", "suggest", "glob", "jsoncheck", "textfile", "yamlfile", "secret", "socket", "node", "dialect/pyjson", "dialect/argparse", "dialect/record"},
	{"hub", "tokenizer", "workload", "openai", "server", "load", "progress"},
	{"steady", "search", "score", "iterlog", "steps"},
	{"store", "rescore", "a2a"},
	{"spec", "sim", "engine", "plan"},
	{"launch", "measure"},
	{"dialect"},
	{"input", "results", "supervise", "queue"},
	{"history", "gate"},
	{"report", "gate/summary", "suite", "a2a/lead"},
	{"cli"},
}

func layerOf(name string) int {
	for ; name != ""; name = name[:max(strings.LastIndex(name, "/"), 0)] {
		if i := slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, name) }); i >= 0 {
			return i
		}
	}
	return -1
}

func TestImportsRunOneWay(t *testing.T) {
	listing, err := exec.Command("go", "list", "-C", "../..", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./cmd/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		name, ours := strings.CutPrefix(paths[0], "plateau/internal/")
		if ours && layerOf(name) < 0 {
			t.Errorf("%s is in no layer", name)
		}
		for _, path := range paths[1:] {
			if imported, isOurs := strings.CutPrefix(path, "plateau/internal/"); ours && isOurs && layerOf(imported) > layerOf(name) {
				t.Errorf("%s imports %s, which comes after it", name, imported)
			}
		}
	}
}
