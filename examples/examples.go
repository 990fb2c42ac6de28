// Package examples holds the specs that `plateau init` prints.
package examples

import "embed"

// Files has one NAME.yaml for each example.
//
//go:embed *.yaml
var Files embed.FS
