// Package pyjson writes JSON as Python's json.dumps does, for the scripts that read other tools' files:
// keys keep their order, a float stays a float even when it is whole, and text is ASCII.
package pyjson

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf16"
)

// Object keeps the order of its keys.
type Object []Member

// Member has a value that Append takes.
type Member struct {
	Key   string
	Value any
}

// Set takes keys and values in turn. A key that is there keeps its place.
func (o *Object) Set(pairs ...any) {
	for i := 0; i < len(pairs); i += 2 {
		key := pairs[i].(string)
		if at := o.index(key); at >= 0 {
			(*o)[at].Value = pairs[i+1]
		} else {
			*o = append(*o, Member{key, pairs[i+1]})
		}
	}
}

// Get is nil for a key that is absent.
func (o Object) Get(key string) any {
	if at := o.index(key); at >= 0 {
		return o[at].Value
	}
	return nil
}

func (o Object) index(key string) int {
	return slices.IndexFunc(o, func(m Member) bool { return m.Key == key })
}

// MarshalJSON lets encoding/json indent an object.
func (o Object) MarshalJSON() ([]byte, error) { return Append(nil, o), nil }

// Append writes nil, a bool, an int, a finite float64, a string, an Object, or a slice of ints, strings or Objects.
func Append(text []byte, value any) []byte {
	switch v := value.(type) {
	case nil:
		return append(text, "null"...)
	case bool:
		return strconv.AppendBool(text, v)
	case int:
		return strconv.AppendInt(text, int64(v), 10)
	case float64:
		return appendFloat(text, v)
	case string:
		return appendString(text, v)
	case []int:
		return appendList(text, v)
	case []string:
		return appendList(text, v)
	case []Object:
		return appendList(text, v)
	case Object:
		text = append(text, '{')
		for i, m := range v {
			text = Append(append(appendString(separate(text, i), m.Key), ": "...), m.Value)
		}
		return append(text, '}')
	}
	panic(fmt.Sprintf("pyjson: cannot write a %T", value))
}

func appendList[T any](text []byte, items []T) []byte {
	text = append(text, '[')
	for i, item := range items {
		text = Append(separate(text, i), item)
	}
	return append(text, ']')
}

func separate(text []byte, index int) []byte {
	if index == 0 {
		return text
	}
	return append(text, ", "...)
}

func appendFloat(text []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case size != 0 && size < 1e-4 || size >= 1e16:
		return strconv.AppendFloat(text, f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.AppendFloat(text, f, 'f', 1, 64)
	}
	return strconv.AppendFloat(text, f, 'f', -1, 64)
}

var shortEscapes = [128]byte{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't', '\b': 'b', '\f': 'f'}

func appendString(text []byte, s string) []byte {
	text = append(text, '"')
	for _, c := range s {
		switch {
		case c < 128 && shortEscapes[c] != 0:
			text = append(text, '\\', shortEscapes[c])
		case c >= ' ' && c <= '~':
			text = append(text, byte(c))
		default:
			for _, unit := range utf16.AppendRune(nil, c) {
				text = fmt.Appendf(text, `\u%04x`, unit)
			}
		}
	}
	return append(text, '"')
}
