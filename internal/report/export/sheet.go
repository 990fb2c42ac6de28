// Package export writes results for other programs: as tables of points or of requests, and the frontier as a picture.
package export

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
)

// Sheet is a table whose rows are made as they are written.
type Sheet struct {
	fields []field
	// rows yields one slice again and again. A cell is nil, or has the type of its field's zero.
	rows iter.Seq2[[]any, error]
}

// field is a column, and the type of its cells: string, bool, int, float64 or []uint32.
type field struct {
	name string
	zero any
}

// column is a field with the way to fill it.
type column[T any] struct {
	field
	cell func(T) any
}

// always is a column that every row has.
func always[T, V any](name string, value func(T) V) column[T] {
	return optional(name, func(row T) (V, bool) { return value(row), true })
}

// unlessZero is a column in which the zero value means that nothing is known.
func unlessZero[T any, V comparable](name string, value func(T) V) column[T] {
	return optional(name, func(row T) (V, bool) { v := value(row); return v, v != *new(V) })
}

func optional[T, V any](name string, value func(T) (V, bool)) column[T] {
	return column[T]{field{name, *new(V)}, func(row T) any {
		if v, known := value(row); known {
			return v
		}
		return nil
	}}
}

func sheetOf[T any](columns []column[T], rows iter.Seq2[T, error]) *Sheet {
	s := &Sheet{rows: func(yield func([]any, error) bool) {
		cells := make([]any, len(columns))
		for row, err := range rows {
			for i := 0; err == nil && i < len(cells); i++ {
				cells[i] = columns[i].cell(row)
			}
			if !yield(cells, err) {
				return
			}
		}
	}}
	for _, c := range columns {
		s.fields = append(s.fields, c.field)
	}
	return s
}

func (f field) isList() bool {
	_, is := f.zero.([]uint32)
	return is
}

// CSV leaves out lists, which would overflow a spreadsheet's cell.
func (s *Sheet) CSV(w io.Writer) error {
	out := csv.NewWriter(w)
	var line []string
	for _, f := range s.fields {
		if !f.isList() {
			line = append(line, inert(f.name))
		}
	}
	if err := out.Write(line); err != nil {
		return err
	}
	for cells, err := range s.rows {
		if err != nil {
			return err
		}
		line = line[:0]
		for i, cell := range cells {
			if !s.fields[i].isList() {
				line = append(line, csvText(cell))
			}
		}
		if err := out.Write(line); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

func csvText(cell any) string {
	switch v := cell.(type) {
	case nil:
		return ""
	case string:
		return inert(v)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	return fmt.Sprint(cell)
}

// inert puts an apostrophe before text that a spreadsheet would run as a formula.
func inert(text string) string {
	if rest := strings.TrimSpace(text); rest != "" && strings.ContainsAny(rest[:1], "=+-@") {
		return "'" + text
	}
	return text
}

// JSONLines writes an object for each row, without its empty cells.
func (s *Sheet) JSONLines(w io.Writer) error {
	keys := make([][]byte, len(s.fields))
	for i, f := range s.fields {
		keys[i], _ = json.Marshal(f.name) // a string always encodes
	}
	var line []byte
	for cells, err := range s.rows {
		if err != nil {
			return err
		}
		line = append(line[:0], '{')
		for i, cell := range cells {
			if cell == nil {
				continue
			}
			value, err := json.Marshal(cell)
			if err != nil {
				return err
			}
			if len(line) > 1 {
				line = append(line, ',')
			}
			line = append(append(append(line, keys[i]...), ':'), value...)
		}
		if _, err := w.Write(append(line, "}\n"...)); err != nil {
			return err
		}
	}
	return nil
}
