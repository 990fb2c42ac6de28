package export

import (
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// rowsInGroup bounds the memory that the writer holds.
const rowsInGroup = 1 << 16

// orderedGroup keeps the columns in the sheet's order, where a parquet.Group sorts them.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func (s *Sheet) schema() *parquet.Schema {
	group, places := parquet.Group{}, map[string]int{}
	for i, f := range s.fields {
		var node parquet.Node
		switch f.zero.(type) {
		case string:
			node = parquet.Encoded(parquet.String(), &parquet.RLEDictionary)
		case bool:
			node = parquet.Leaf(parquet.BooleanType)
		case int:
			node = parquet.Int(64)
		case float64:
			node = parquet.Leaf(parquet.DoubleType)
		}
		if places[f.name] = i; f.isList() {
			group[f.name] = parquet.List(parquet.Int(64))
		} else {
			group[f.name] = parquet.Optional(node)
		}
	}
	fields := slices.SortedFunc(slices.Values(group.Fields()), func(a, b parquet.Field) int { return places[a.Name()] - places[b.Name()] })
	return parquet.NewSchema("plateau", orderedGroup{group, fields})
}

// Parquet writes typed columns under zstd, with empty cells as nulls.
func (s *Sheet) Parquet(w io.Writer) error {
	out := parquet.NewWriter(w, s.schema(), parquet.Compression(&parquet.Zstd), parquet.MaxRowsPerRowGroup(rowsInGroup))
	var row parquet.Row
	for cells, err := range s.rows {
		if err != nil {
			return err
		}
		row = row[:0]
		for i, cell := range cells {
			row = appendCell(row, cell, i)
		}
		if _, err := out.WriteRows([]parquet.Row{row}); err != nil {
			return err
		}
	}
	return out.Close()
}

// appendCell gives each value its levels: whether it continues a list, and whether it is there at all.
func appendCell(row parquet.Row, cell any, column int) parquet.Row {
	switch v := cell.(type) {
	case nil:
		return append(row, parquet.NullValue().Level(0, 0, column))
	case []uint32:
		for i, item := range v {
			row = append(row, parquet.Int64Value(int64(item)).Level(min(i, 1), 1, column))
		}
		return row
	case string:
		cell = strings.ToValidUTF8(v, "\uFFFD") // readers refuse anything else
	}
	return append(row, parquet.ValueOf(cell).Level(0, 1, column))
}
