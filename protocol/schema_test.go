package protocol

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/protocol/internal/fixture"
	"github.com/belljar/belljar/protocol/units"
	"github.com/belljar/belljar/protocol/yamlfile"
)

var update = flag.Bool("update", false, "write the JSON Schema and docs/keys.md again")

type object = map[string]any

func ref(name string) object { return object{"$ref": "#/definitions/" + name} }

func closed(properties object, required ...string) object {
	schema := object{"type": "object", "properties": properties, "additionalProperties": false}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

// generator derives the schema from the types, and its descriptions from their comments.
type generator struct {
	defs  object
	queue []reflect.Type // the structs that need a definition
}

func (g *generator) of(t reflect.Type, field reflect.StructField) object {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if yamlfile.Tagged(field, "none") {
		return object{"anyOf": []any{ref(t.Name()), object{"const": "none"}}}
	}
	switch reflect.Zero(t).Interface().(type) {
	case Text, Tree, units.Duration, units.Size:
		return ref(t.Name())
	case NamedTree:
		return ref("Tree")
	case Patch:
		return ref("Text")
	case Dockerfile, Harbor:
		return object{"type": "string"}
	case Secret:
		return object{"type": "string", "minLength": minSecretLength}
	case money.USD:
		return object{"type": "number", "minimum": 0}
	case json.RawMessage:
		return object{}
	}
	switch {
	case yamlfile.IsOrderedMapping(t):
		return object{"type": "object", "propertyNames": object{"pattern": yamlfile.SafeName.String()},
			"additionalProperties": g.of(t.Elem().Field(1).Type, field)}
	case t.Kind() == reflect.Map:
		return object{"type": "object", "additionalProperties": g.of(t.Elem(), field)}
	case t.Kind() == reflect.Slice:
		list := object{"type": "array", "items": g.of(t.Elem(), field)}
		if yamlfile.Tagged(field, "required") {
			list["minItems"] = 1
		}
		if yamlfile.Tagged(field, "one") || yamlfile.Tagged(field, "regexp") {
			return object{"anyOf": []any{list, list["items"]}}
		}
		return list
	case t.Kind() == reflect.Struct:
		if g.defs[t.Name()] == nil {
			g.defs[t.Name()], g.queue = object{}, append(g.queue, t)
		}
		if t == reflect.TypeFor[Solution]() {
			return object{"anyOf": []any{ref("Tree"), ref(t.Name())}}
		}
		return ref(t.Name())
	case t.Kind() == reflect.Bool:
		return object{"type": "boolean"}
	case t.Kind() == reflect.String && field.Tag.Get("enum") != "":
		return object{"enum": yamlfile.Enum(field)}
	case t.Kind() == reflect.String:
		return object{"type": []string{"string", "number", "boolean"}} // a scalar is taken as it is written
	}
	number := object{"type": "integer", "minimum": 0, "maximum": 1<<53 - 1}
	if t.Kind() == reflect.Float64 {
		number["type"] = "number"
	}
	for tag, bound := range map[string]string{"min": "minimum", "max": "maximum"} {
		if value, err := strconv.ParseFloat(field.Tag.Get(tag), 64); err == nil {
			number[bound] = value
		}
	}
	return number
}

func generateSchema(t *testing.T) []byte {
	text, committed := object{"type": "string"}, closed(object{"git": object{"type": "string"},
		"commit": object{"type": []string{"string", "number"}}, "path": object{"type": "string"}})
	committed["minProperties"] = 1
	committed["dependencies"] = object{"git": []string{"commit"}, "commit": []string{"git"}}
	g := generator{defs: object{
		"Text": object{"anyOf": []any{text, closed(object{"text": object{"type": []string{"string", "number", "boolean"}}}, "text"),
			committed}},
		"Tree":     object{"anyOf": []any{text, committed, closed(object{"text": object{"type": []string{"object", "string"}}}, "text")}},
		"Duration": object{"type": "string", "pattern": `^([0-9.]+ ?(ns|us|ms|s|m|h) ?)+$`},
		"Size":     object{"type": []string{"string", "integer"}, "minimum": 0, "pattern": `^[0-9]+(\.[0-9]+)? ?([KMGTkmgt][Ii]?)?[Bb]?$`},
	}}
	descriptions := readDescriptions(t)
	g.of(reflect.TypeFor[Protocol](), reflect.StructField{})
	for i := 0; i < len(g.queue); i++ {
		in, properties, required := g.queue[i], object{}, []string(nil)
		for _, field := range yamlfile.FieldsOf(in) {
			d := descriptions.of(t, in, field)
			sentence := d.sentence(in, func(_ int, field reflect.StructField) string { return "`" + yamlfile.KeyOf(field) + "`" })
			if d.defaultValue != "" {
				sentence += " Default: " + d.defaultValue + "."
			}
			property := g.of(field.Type, field)
			if property["$ref"] != nil {
				property = object{"allOf": []any{property}} // beside a $ref, a description is ignored
			}
			property["description"] = sentence
			properties[yamlfile.KeyOf(field)] = property
			// Below the top level, a model inherits what it leaves out.
			if yamlfile.Tagged(field, "required") && in != reflect.TypeFor[Model]() {
				required = append(required, yamlfile.KeyOf(field))
			}
		}
		schema := closed(properties, required...)
		schema["type"] = []string{"object", "null"}
		g.defs[in.Name()] = schema
	}
	root := g.defs["Protocol"].(object)
	delete(g.defs, "Protocol")
	properties := root["properties"].(object)
	properties["version"].(object)["const"] = Version
	properties["model"].(object)["required"] = []string{"provider"}
	root["$schema"], root["title"], root["type"] = "http://json-schema.org/draft-07/schema#", "belljar protocol", "object"
	root["patternProperties"], root["definitions"] = object{"^x-": object{}}, g.defs
	return encode(root, "  ")
}

func TestTheSchemaAndTheManualHaveEveryKey(t *testing.T) {
	for name, want := range map[string]string{
		"belljar.schema.json": string(generateSchema(t)), "../docs/keys.md": generateReference(t).String(),
	} {
		if *update {
			require.NoError(t, os.WriteFile(name, []byte(want), 0o644))
		} else if stored, _ := os.ReadFile(name); string(stored) != want {
			t.Errorf("%s is out of date: run `go test ./protocol -run TheManual -update`", name)
		}
	}
}

func TestTheSchemaAgreesWithLoad(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(JSONSchema))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("urn:belljar", document))
	schema, err := compiler.Compile("urn:belljar")
	require.NoError(t, err)
	validate := func(text []byte) error {
		var asJSON json.RawMessage
		require.NoError(t, Decode("", text, &asJSON))
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
		require.NoError(t, err)
		return schema.Validate(instance)
	}
	examples, _ := filepath.Glob("../examples/*/" + FileName)
	require.NotEmpty(t, examples)
	templates, _ := filepath.Glob("../cmd/belljar/runcmd/templates/*/" + FileName)
	require.NotEmpty(t, templates)
	for _, name := range slices.Concat(examples, templates, []string{"testdata/whole/" + FileName}) {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		if err := validate(text); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	require.NoError(t, validate([]byte(fixture.Complete(""))))
	for text := range misshapen {
		if validate([]byte(fixture.Complete(text))) == nil {
			t.Errorf("the schema allows %q", text)
		}
	}
}
