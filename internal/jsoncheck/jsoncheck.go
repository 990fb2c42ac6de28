// Package jsoncheck validates JSON before gjson, which takes values from broken text too, reads it.
package jsoncheck

import (
	"bytes"
	"encoding/json"

	"github.com/tidwall/gjson"
)

// MaxDepth is the nesting beyond which encoding/json refuses a value.
const MaxDepth = 10000

// Valid reports whether data is one JSON value, nested at most MaxDepth deep. gjson's check is
// several times faster but recursive, so it only gets text that cannot be deeper than that.
func Valid(data []byte) bool {
	if len(data) > MaxDepth && bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > MaxDepth {
		return json.Valid(data)
	}
	return gjson.ValidBytes(data)
}
