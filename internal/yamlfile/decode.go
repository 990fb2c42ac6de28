package yamlfile

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/suggest"
)

// Defaulter is a struct with defaults, which are set before its keys are read.
type Defaulter interface{ SetDefaults() }

// Decode fills a struct by its yaml tags. An unknown key or a wrong type is a fault, and decoding
// goes on. A single value stands for a list of one, a null leaves the default, and a *yaml.Node
// takes anything. The key is the node's own dotted name, for messages.
func (f *File) Decode(node *yaml.Node, key string, into any) {
	f.decode(node, key, reflect.ValueOf(into).Elem())
}

func (f *File) decode(node *yaml.Node, key string, into reflect.Value) {
	field := into.Addr().Interface()
	if defaulter, ok := field.(Defaulter); ok {
		defaulter.SetDefaults()
	}
	if IsNull(node) {
		return
	}
	f.places[field] = place{node: node, key: key}
	text, parsesText := field.(encoding.TextUnmarshaler)
	var err error
	switch kind := into.Kind(); {
	case into.Type() == reflect.TypeFor[*yaml.Node]():
		into.Set(reflect.ValueOf(node))
	case kind == reflect.Interface:
		err = node.Decode(field)
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		f.decode(node, key, into.Elem())
	case parsesText && node.Kind == yaml.ScalarNode:
		err = text.UnmarshalText([]byte(node.Value))
	case kind == reflect.Slice:
		f.decodeList(node, key, into)
	case (kind == reflect.Struct || kind == reflect.Map) && node.Kind != yaml.MappingNode:
		err = fmt.Errorf("want keys with values, found %s", describe(node))
	case kind == reflect.Struct:
		f.decodeStruct(node, key, into)
	case kind == reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		for name, value := range Pairs(node) {
			item := reflect.New(into.Type().Elem()).Elem()
			f.decode(value, join(key, name.Value), item)
			into.SetMapIndex(reflect.ValueOf(name.Value), item)
		}
	default:
		err = decodeScalar(node, into)
	}
	if err != nil {
		f.Fault(field, "%v", err)
		f.places[field] = place{node: node, key: key, faulty: true}
	}
}

func (f *File) decodeList(node *yaml.Node, key string, into reflect.Value) {
	if node.Kind != yaml.SequenceNode {
		into.Set(reflect.MakeSlice(into.Type(), 1, 1))
		f.decode(node, key, into.Index(0))
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		name := fmt.Sprintf("%s[%d]", key, i)
		f.decode(item, name, into.Index(i))
		if IsNull(item) {
			f.FaultAt(item, "%s: the item is empty", name)
			f.places[into.Index(i).Addr().Interface()] = place{node: item, key: name, faulty: true}
		}
	}
}

func (f *File) decodeStruct(node *yaml.Node, key string, into reflect.Value) {
	var names []string
	var fields []reflect.Value
	for _, field := range reflect.VisibleFields(into.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" {
			value := into.FieldByIndex(field.Index)
			names, fields = append(names, name), append(fields, value)
			// A fault in a key that was left out is reported at the map that lacks it.
			f.places[value.Addr().Interface()] = place{node: node, key: join(key, name)}
			if defaulter, ok := value.Addr().Interface().(Defaulter); ok {
				defaulter.SetDefaults()
			}
		}
	}
	given := make([]*yaml.Node, len(names))
	for name, value := range Pairs(node) {
		i := slices.IndexFunc(names, func(known string) bool { return SameKey(known, name.Value) })
		switch {
		case i < 0:
			f.FaultAt(name, "unknown key %q; %s", join(key, name.Value), suggest.Hint(name.Value, names))
		case given[i] != nil:
			f.FaultAt(name, "%q is already given on line %d", name.Value, given[i].Line)
		default:
			given[i] = name
			f.decode(value, join(key, names[i]), fields[i])
		}
	}
}

func decodeScalar(node *yaml.Node, into reflect.Value) error {
	text := strings.ToLower(strings.TrimSpace(node.Value))
	number, notNumber := parseNumber(text)
	switch scalar := node.Kind == yaml.ScalarNode; {
	case into.Kind() == reflect.String && node.Style == yaml.FlowStyle && node.Kind == yaml.MappingNode:
		return fmt.Errorf("want text, found %s: put quotes around text that starts with {", describe(node))
	case into.Kind() == reflect.String && !scalar:
		return fmt.Errorf("want text, found %s", describe(node))
	case into.Kind() == reflect.String:
		into.SetString(node.Value)
	case into.Kind() == reflect.Bool:
		i := slices.Index([]string{"false", "true", "no", "yes", "off", "on", "0", "1"}, text)
		if i < 0 {
			return fmt.Errorf("want true or false, found %s", describe(node))
		}
		into.SetBool(i%2 == 1)
	case notNumber != nil && strings.Contains(text, ","):
		return fmt.Errorf("want a number, found %s: write a list as [1, 2], and a number without commas", describe(node))
	case into.CanFloat() && notNumber == nil:
		into.SetFloat(number)
	case into.CanFloat():
		return fmt.Errorf("want a number, found %s", describe(node))
	case notNumber != nil || number != math.Trunc(number) || math.Abs(number) >= 1<<53:
		return fmt.Errorf("want a whole number, found %s", describe(node))
	default:
		into.SetInt(int64(number))
	}
	return nil
}

func parseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(strings.NewReplacer("_", "", ".inf", "inf").Replace(text), 64)
	if math.IsNaN(number) {
		return 0, strconv.ErrSyntax
	}
	return number, err
}

func describe(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a map"
	case yaml.SequenceNode:
		return "a list"
	}
	return fmt.Sprintf("%.60q", node.Value)
}

func join(key, name string) string { return strings.TrimPrefix(key+"."+name, ".") }
