package protocol

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/protocol/internal/fixture"
	"github.com/belljar/belljar/protocol/units"
	"github.com/belljar/belljar/protocol/yamlfile"
)

// description is what a field's comment tells users. Package yamlfile says how to write such a comment.
type description struct {
	fields       []string // the Go names that the comment starts with
	predicate    string   // the rest of it
	defaultValue string
}

// descriptions are by package, type and field, as in protocol.Caps.Wall.
type descriptions map[string]description

var fieldComment = regexp.MustCompile(`^(\w+(?:(?:, \w+)* and \w+)?) (.+?\.)(?: Default: (.+)\.)?$`)

func readDescriptions(t *testing.T) descriptions {
	found := descriptions{}
	own, _ := filepath.Glob("*.go")
	below, _ := filepath.Glob("*/*.go")
	for _, name := range slices.Concat(own, below) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments|parser.SkipObjectResolution)
		require.NoError(t, err)
		var typeName string
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.TypeSpec:
				typeName = file.Name.Name + "." + node.Name.Name
			case *ast.Field:
				paragraph, _, _ := strings.Cut(node.Doc.Text(), "\n\n")
				parts := fieldComment.FindStringSubmatch(strings.Join(strings.Fields(paragraph), " "))
				if parts == nil {
					continue
				}
				fields := regexp.MustCompile(`, | and `).Split(parts[1], -1)
				for _, field := range fields {
					found[typeName+"."+field] = description{fields, parts[2], parts[3]}
				}
			}
		}
	}
	return found
}

// of gives the description of a field of a struct, or of one that the struct embeds.
func (all descriptions) of(t *testing.T, in reflect.Type, field reflect.StructField) description {
	if len(field.Index) > 1 {
		in = in.Field(field.Index[0]).Type
	}
	d, ok := all[in.String()+"."+field.Name]
	if !ok {
		t.Fatalf("%v.%s needs a comment that is a full sentence and starts with its name", in, field.Name)
	}
	if preset := field.Tag.Get("default"); preset != "" {
		d.defaultValue = "`" + preset + "`"
	}
	return d
}

// sentence puts the keys, as spell writes them, in place of the fields' Go names.
func (d description) sentence(in reflect.Type, spell func(i int, field reflect.StructField) string) string {
	var keys []string
	for i, name := range d.fields {
		field, _ := in.FieldByName(name)
		keys = append(keys, spell(i, field))
	}
	return listed(keys) + " " + d.predicate
}

func listed(items []string) string {
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return items[0]
}

// valueKind names a type as the reference's introduction does. For keys that hold further keys it gives their struct,
// and what stands between the two levels.
func valueKind(t reflect.Type, field reflect.StructField) (kind string, section reflect.Type, between string) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch reflect.Zero(t).Interface().(type) {
	case Text, Patch:
		return "text", nil, ""
	case Tree, NamedTree:
		return "folder", nil, ""
	case Dockerfile, Harbor:
		return "path", nil, ""
	case Secret:
		return "string", nil, ""
	case units.Duration:
		return "time", nil, ""
	case units.Size:
		return "size", nil, ""
	case money.USD:
		return "dollars", nil, ""
	case json.RawMessage:
		return "map", nil, ""
	}
	switch {
	case yamlfile.IsOrderedMapping(t):
		_, section, _ = valueKind(t.Elem().Field(1).Type, field)
		return "map", section, ".NAME"
	case t.Kind() == reflect.Map:
		return "map", nil, ""
	case t.Kind() == reflect.Slice:
		kind, section, _ = valueKind(t.Elem(), field)
		if section != nil || kind == "string" {
			return "list", section, ".N"
		} else if yamlfile.Enum(field) != nil {
			return "any of " + kind, nil, ""
		}
		return kind + "s", nil, ""
	case t.Kind() == reflect.Struct:
		return "", t, ""
	case yamlfile.Enum(field) != nil:
		return strings.Join(yamlfile.Enum(field), "/"), nil, ""
	case yamlfile.Tagged(field, "regexp"):
		return "regexp", nil, ""
	case t.Kind() == reflect.String:
		return "string", nil, ""
	case t.Kind() == reflect.Bool:
		return "boolean", nil, ""
	}
	return "number", nil, ""
}

const referenceIntroduction = `<!-- Generated from comments in protocol/: see CONTRIBUTING.md. -->
# Protocol keys

This page lists every key of a [protocol](protocol.md), whose page also explains the [kinds of value](protocol.md#values).
The [glossary](terms.md) defines the terms. In a key, NAME is a name that you choose, and N is an item of a list.
Unless a default is given, a boolean is false and a limit is absent.

## Top level

`

// explainedIn gives, for a section of the reference, the page that says how it works.
var explainedIn = map[string]string{
	"image": "images", "client": "clients", "model": "gateway", "mcp": "treatments", "task_list": "tasks", "network": "network",
	"checks": "workflows", "audit": "audit", "grade": "scoring", "decision": "decisions",
}

// reference writes docs/keys.md. The keys of a struct are listed once, at the shortest key that has it.
type reference struct {
	strings.Builder
	t            *testing.T
	descriptions descriptions
	homes        map[reflect.Type]string
	defaults     map[string]string // by key
}

func (r *reference) findHomes(root reflect.Type) {
	for queue := []Item[reflect.Type]{{"", root}}; len(queue) > 0; queue = queue[1:] {
		for _, field := range yamlfile.FieldsOf(queue[0].Value) {
			key := fault.Key(queue[0].Name, yamlfile.KeyOf(field))
			if _, section, between := valueKind(field.Type, field); section != nil && r.homes[section] == "" {
				r.homes[section], queue = key, append(queue, Item[reflect.Type]{key + between, section})
			}
		}
	}
}

// entry is the sentence about a field, and about those that share its comment.
func (r *reference) entry(in reflect.Type, at string, field reflect.StructField) string {
	d := r.descriptions.of(r.t, in, field)
	notes := make([]string, len(d.fields))
	for i, name := range d.fields {
		field, _ := in.FieldByName(name)
		key := fault.Key(at, yamlfile.KeyOf(field))
		kind, section, _ := valueKind(field.Type, field)
		if section != nil && r.homes[section] != key {
			kind = "like `" + r.homes[section] + "`"
		}
		if yamlfile.Tagged(field, "required") {
			kind = strings.TrimSuffix("required, "+kind, ", ")
		}
		notes[i], r.defaults[key] = kind, d.defaultValue
	}
	alike := len(slices.Compact(slices.Clone(notes))) == 1 // One note then follows the last key.
	return d.sentence(in, func(i int, field reflect.StructField) string {
		key, note := yamlfile.KeyOf(field), notes[i]
		if i == 0 {
			key = fault.Key(at, key)
		}
		last := i == len(d.fields)-1
		if last && d.defaultValue != "" {
			note = strings.TrimPrefix(note+", default: "+d.defaultValue, ", ")
		}
		if note == "" || alike && !last {
			return "`" + key + "`"
		}
		return "`" + key + "` (" + note + ")"
	})
}

// list writes the keys of a struct, and after each the keys below it.
func (r *reference) list(in reflect.Type, at string) {
	var embedded []string
	for _, field := range yamlfile.FieldsOf(in) {
		if len(field.Index) > 1 {
			embedded = append(embedded, "`"+yamlfile.KeyOf(field)+"`")
			continue
		}
		if r.descriptions.of(r.t, in, field).fields[0] == field.Name {
			fmt.Fprintf(r, "- %s\n", r.entry(in, at, field))
		}
		key := fault.Key(at, yamlfile.KeyOf(field))
		if _, section, between := valueKind(field.Type, field); r.homes[section] == key {
			r.list(section, key+between)
		}
	}
	if embedded != nil {
		fmt.Fprintf(r, "- `%s` also takes the top-level keys %s.\n", at, listed(embedded))
	}
}

func generateReference(t *testing.T) *reference {
	r := &reference{t: t, descriptions: readDescriptions(t), homes: map[reflect.Type]string{}, defaults: map[string]string{}}
	root, script := reflect.TypeFor[Protocol](), reflect.TypeFor[ScriptEntry]()
	r.findHomes(root)
	r.findHomes(script)
	r.WriteString(referenceIntroduction)
	var sections []reflect.StructField
	for _, field := range yamlfile.FieldsOf(root) {
		if _, section, _ := valueKind(field.Type, field); section != nil {
			sections = append(sections, field)
		} else {
			fmt.Fprintf(r, "- %s\n", r.entry(root, "", field))
		}
	}
	for _, field := range sections {
		key := yamlfile.KeyOf(field)
		heading := key
		if page := explainedIn[key]; page != "" {
			heading = "[" + key + "](" + page + ".md)"
		}
		fmt.Fprintf(r, "\n## %s\n\n%s\n\n", heading, r.entry(root, "", field))
		_, section, between := valueKind(field.Type, field)
		r.list(section, key+between)
	}
	r.WriteString("\n## Scripts\n\nThe file that `model.script` names is a list of entries with these keys.\n\n")
	r.list(script, "")
	return r
}

// A default that a comment gives as a literal must be the one that Load fills in. Load leaves some unset, for others to apply.
func TestTheStatedDefaultsAreTheRealOnes(t *testing.T) {
	lock, _ := resolved(t, fixture.Folder(t, `client: {}
model: {provider: scripted, script: {text: "[{turns: [{text: a}]}]"}}`))
	p := lock.Protocol
	p.Resources = lock.Setup("t", "baseline").Resources
	loaded := yamlfile.Parse(fault.NewReport(""), encode(p, ""))
	compared := 0
	for key, stated := range generateReference(t).defaults {
		literal, value := regexp.MustCompile("^`([^`]+)`$").FindStringSubmatch(stated), yamlfile.Member(loaded, strings.Split(key, ".")...)
		if literal != nil && value != nil {
			require.Equal(t, cmp.Or(map[string]string{"1h": "3600s"}[literal[1]], literal[1]), value.Value, key)
			compared++
		}
	}
	require.GreaterOrEqual(t, compared, 12)
}
