package yamlfile

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"plateau/internal/suggest"
)

// Defaulter is a struct with defaults, which are set before its keys are read.
type Defaulter interface{ SetDefaults() }

// Automatic is a value that may also be written as the word auto.
type Automatic interface{ SetAuto() }

// File decodes one document, and remembers where each value stood so that later checks can point at it.
type File struct {
	*Report
	Root *yaml.Node
	// Foreign is set for another tool's file, where a key that we do not know is not a fault unless it
	// looks like a slip. Unused then collects those keys.
	Foreign bool
	Unused  []string

	places map[any]*place // by pointer to the decoded field
}

// Open starts on a document.
func (r *Report) Open(root *yaml.Node) *File {
	return &File{Report: r, Root: root, places: make(map[any]*place, 128)}
}

// place is where a value stood or, if it was left out, the map that lacks it.
type place struct {
	node          *yaml.Node
	parent        *place
	key           string
	given, faulty bool
}

// name is dotted, such as .loads[0].isl.
func (p *place) name() string {
	if p == nil || p.key == "" {
		return ""
	} else if p.key[0] == '[' {
		return p.parent.name() + p.key
	}
	return p.parent.name() + "." + p.key
}

func (f *File) placeOf(field any) *place {
	if at := f.places[field]; at != nil {
		return at
	}
	return &place{node: f.Root}
}

// Given reports whether the document has a value for a field.
func (f *File) Given(field any) bool { return f.placeOf(field).given }

// NodeOf is the node that a field was decoded from, or the map that lacks it.
func (f *File) NodeOf(field any) *yaml.Node { return f.placeOf(field).node }

// Fault records a fault in a decoded value, given a pointer to it, unless a single value already has one.
func (f *File) Fault(field any, format string, args ...any) {
	at := f.placeOf(field)
	if !at.faulty {
		f.FaultAt(at.node, "%s", f.Describe(field, format, args...))
	}
	at.faulty = at.faulty || at.node.Kind == yaml.ScalarNode
}

// Warn records a doubt about a decoded value.
func (f *File) Warn(field any, format string, args ...any) {
	f.WarnAt(f.NodeOf(field), "%s", f.Describe(field, format, args...))
}

// Describe puts a field's name in front of a message.
func (f *File) Describe(field any, format string, args ...any) string {
	at := f.placeOf(field)
	name := strings.TrimPrefix(at.name(), ".")
	if own := f.originOf(at.node).key; own != "" && at.given {
		name = own
	}
	return strings.TrimPrefix(name+": ", ": ") + fmt.Sprintf(format, args...)
}

// Decode fills a value, and a struct by its yaml tags. An unknown key or a wrong type is a fault, and
// decoding goes on. A single value stands for a list of one, a null leaves the default, and a
// *yaml.Node takes anything. The key is the node's own dotted name, for messages.
func (f *File) Decode(node *yaml.Node, key string, into any) {
	setDefaults(into)
	f.decode(node, &place{node: f.Root, key: key}, reflect.ValueOf(into).Elem())
}

func setDefaults(field any) {
	if defaulter, ok := field.(Defaulter); ok {
		defaulter.SetDefaults()
	}
}

func (f *File) decode(node *yaml.Node, at *place, into reflect.Value) {
	field := into.Addr().Interface()
	if f.places[field] = at; IsNull(node) {
		return
	}
	at.node, at.given = node, true
	text, parsesText := field.(encoding.TextUnmarshaler)
	automatic, takesAuto := field.(Automatic)
	var err error
	switch kind := into.Kind(); {
	case takesAuto && strings.EqualFold(strings.TrimSpace(node.Value), "auto"):
		automatic.SetAuto()
	case into.Type() == reflect.TypeFor[*yaml.Node]():
		into.Set(reflect.ValueOf(node))
	case kind == reflect.Interface:
		err = node.Decode(field)
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		setDefaults(into.Interface())
		f.decode(node, at, into.Elem())
	case parsesText && node.Kind == yaml.ScalarNode:
		err = text.UnmarshalText([]byte(node.Value))
	case kind == reflect.Slice:
		f.decodeList(node, at, into)
	case (kind == reflect.Struct || kind == reflect.Map) && node.Kind != yaml.MappingNode:
		err = fmt.Errorf("want keys with values, found %s", describe(node))
	case kind == reflect.Struct:
		f.decodeStruct(node, at, into)
	case kind == reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		for name, value := range Pairs(node) {
			item := reflect.New(into.Type().Elem()).Elem()
			f.decode(value, &place{node: node, parent: at, key: name.Value}, item)
			into.SetMapIndex(reflect.ValueOf(name.Value), item)
		}
	default:
		err = decodeScalar(node, into)
	}
	if err != nil {
		f.Fault(field, "%v", err)
		at.faulty = true
	}
}

func (f *File) decodeList(node *yaml.Node, at *place, into reflect.Value) {
	items := Items(node)
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		field, itemAt := into.Index(i).Addr().Interface(), at
		if item != node {
			itemAt = &place{node: item, parent: at, key: "[" + strconv.Itoa(i) + "]"}
		}
		setDefaults(field)
		if f.decode(item, itemAt, into.Index(i)); IsNull(item) {
			f.Fault(field, "the item is empty")
		}
	}
}

// structKeys are the keys of a struct and of those that it embeds.
type structKeys struct {
	names  []string
	fields []reflect.StructField
}

var keysByType sync.Map

func keysOf(t reflect.Type) *structKeys {
	if known, ok := keysByType.Load(t); ok {
		return known.(*structKeys)
	}
	keys := &structKeys{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" {
			keys.names, keys.fields = append(keys.names, name), append(keys.fields, field)
		}
	}
	keysByType.Store(t, keys)
	return keys
}

func (f *File) decodeStruct(node *yaml.Node, at *place, into reflect.Value) {
	keys := keysOf(into.Type())
	names, values := make([]*yaml.Node, len(keys.names)), make([]*yaml.Node, len(keys.names))
	for name, value := range Pairs(node) {
		switch i := slices.IndexFunc(keys.names, func(known string) bool { return SameKey(known, name.Value) }); {
		case i < 0:
			f.unknownKey(node, name, strings.TrimPrefix(at.name()+"."+name.Value, "."), keys.names)
		case names[i] != nil:
			f.FaultAt(name, "%q is already given on line %d", name.Value, names[i].Line)
		default:
			names[i], values[i] = name, value
		}
	}
	places := make([]place, len(keys.names))
	for i := range keys.fields {
		places[i] = place{node: node, parent: at, key: keys.names[i]}
		f.decode(values[i], &places[i], into.FieldByIndex(keys.fields[i].Index))
	}
}

func (f *File) unknownKey(mapping, key *yaml.Node, name string, known []string) {
	if !f.Foreign {
		f.FaultAt(key, "unknown key %q; %s", name, suggest.Hint(key.Value, known))
	} else if !f.RefuseSlip(mapping, key, known) {
		f.Unused = append(f.Unused, name)
	}
}

// RefuseSlip records a fault if a key of a map looks like a slip for a known one that the map lacks.
func (r *Report) RefuseSlip(mapping, key *yaml.Node, known []string) (refused bool) {
	meant := suggest.Slip(key.Value, known)
	if refused = meant != "" && Lookup(mapping, meant) == nil; refused {
		r.FaultAt(key, "unknown key %q; did you mean %q?", key.Value, meant)
	}
	return refused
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

var numberSpelling = strings.NewReplacer("_", "", ".inf", "inf")

func parseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(numberSpelling.Replace(text), 64)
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
