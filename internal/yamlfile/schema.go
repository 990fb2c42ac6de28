package yamlfile

import (
	"encoding"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"
)

type schema = map[string]any

// Schema describes, as a JSON Schema for editors, the documents that decode into a type. Any value may
// also be an expression, or null.
func Schema(title string, t reflect.Type) map[string]any {
	root := schemaOf(t, "")
	root["$schema"], root["title"] = "https://json-schema.org/draft/2020-12/schema", title
	root["$defs"] = schema{"open": schema{"type": []string{"string", "null"}, "pattern": `\$\{`}}
	return root
}

func schemaOf(t reflect.Type, choices string) schema {
	anyOf := func(forms ...any) schema { return schema{"anyOf": append(forms, schema{"$ref": "#/$defs/open"})} }
	parsesText := reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[*yaml.Node]() || kind == reflect.Interface:
		return schema{}
	case kind == reflect.Pointer:
		return schemaOf(t.Elem(), choices)
	case choices != "":
		return anyOf(schema{"enum": strings.Split(choices, ",")})
	case parsesText || kind == reflect.String:
		forms := []any{schema{"type": []string{"string", "number", "boolean"}}}
		if kind == reflect.Struct {
			forms = append(forms, objectSchema(t))
		}
		return anyOf(forms...)
	case kind == reflect.Slice:
		item := schemaOf(t.Elem(), "")
		forms := []any{schema{"type": "array", "items": item}, item}
		if reflect.PointerTo(t).Implements(reflect.TypeFor[Automatic]()) {
			forms = append(forms, schema{"const": "auto"})
		}
		return anyOf(forms...)
	case kind == reflect.Struct:
		return anyOf(objectSchema(t))
	case kind == reflect.Map:
		return anyOf(schema{"type": "object", "additionalProperties": schemaOf(t.Elem(), "")})
	case kind == reflect.Bool:
		return anyOf(schema{"type": "boolean"})
	case kind == reflect.Float64:
		return anyOf(schema{"type": "number"}, schema{"const": "inf"})
	}
	return anyOf(schema{"type": "integer"})
}

func objectSchema(t reflect.Type) schema {
	keys, properties := keysOf(t), schema{}
	for i, field := range keys.fields {
		properties[keys.names[i]] = schemaOf(field.Type, field.Tag.Get("choices"))
	}
	return schema{"type": "object", "properties": properties, "additionalProperties": false}
}
