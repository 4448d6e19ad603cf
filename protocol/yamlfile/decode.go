package yamlfile

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/belljar/belljar/internal/money"
	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/protocol/units"
)

// Read parses a file and decodes it into a struct, list or ordered mapping.
func Read(report *fault.Report, saved []byte, into any) {
	if root := Parse(report, saved); root != nil {
		Decoder{Report: report}.Decode(root, into, "")
	}
}

// Decoder fills values from nodes, and adds every fault to its report.
type Decoder struct {
	*fault.Report
	unknown       *[]unknownKey         // nil outside of Decode
	sectionFields []reflect.StructField // those of the nearest struct around the value
	partial       bool                  // The value is only tried, and a required key may be missing.
}

// Custom is a type that the file spells in a way of its own.
type Custom interface {
	DecodeYAML(d Decoder, node *yaml.Node, key string)
}

// Decode fills the value that into points to. Key is the node's place in the file.
func (d Decoder) Decode(node *yaml.Node, into any, key string) {
	d.unknown = new([]unknownKey)
	d.decode(node, reflect.ValueOf(into).Elem(), key, reflect.StructField{})
	adviseOn(d.Report, *d.unknown, reflect.TypeOf(into), key)
}

// DecodeFields fills a struct field by field. It is for the DecodeYAML of a Custom type.
func (d Decoder) DecodeFields(node *yaml.Node, into any, key string) {
	d.decodeStruct(node, reflect.ValueOf(into).Elem(), key)
}

// SafeName matches a name that is safe in a trial's id, as a file name and in a command.
var SafeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$`)

const nameRule = "use up to 100 letters, digits, - and _, starting with a letter or digit"

// Reject reports a value that cannot be read.
func (d Decoder) Reject(node *yaml.Node, key, format string, args ...any) {
	d.AddAt(node.Line, key, format, args...)
	d.MarkBroken(key)
}

// Expect says whether a node is of a kind, and rejects it if not. Want describes what to write instead.
func (d Decoder) Expect(node *yaml.Node, key string, kind yaml.Kind, want string) bool {
	if node.Kind == kind {
		return true
	}
	got := map[yaml.Kind]string{
		yaml.MappingNode: "a mapping", yaml.SequenceNode: "a list", yaml.ScalarNode: strconv.Quote(fault.Brief(node.Value)),
	}
	d.Reject(node, key, "found %s: write %s", got[node.Kind], want)
	return false
}

func (d Decoder) decode(node *yaml.Node, value reflect.Value, key string, field reflect.StructField) {
	if d.Lines[key] == 0 {
		d.Lines[key] = node.Line
	}
	if raw, ok := value.Addr().Interface().(*json.RawMessage); ok {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(d.freeForm(node, key)) // freeForm gives only what JSON can hold.
		*raw = bytes.TrimSpace(text.Bytes())
		return
	}
	if Tagged(field, "none") && strings.EqualFold(node.Value, "none") {
		return
	}
	if isNull(node) {
		_, custom := value.Addr().Interface().(Custom)
		kind := value.Kind()
		isItem, forgotten := field.Name == "", node.Value == "" && kind != reflect.Slice && kind != reflect.Map
		if kind == reflect.Struct && !custom {
			d.decodeStruct(&yaml.Node{Kind: yaml.MappingNode, Line: node.Line}, value, key)
		} else if Tagged(field, "required") || custom || isItem || forgotten {
			d.Reject(node, key, "has no value: give one, or remove it")
		}
		return
	}
	switch target := value.Addr().Interface().(type) {
	case Custom:
		target.DecodeYAML(d, node, key)
		return
	case *money.USD, encoding.TextUnmarshaler:
		d.decodeScalar(node, value, key, field)
		return
	}
	switch {
	case value.Kind() == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		d.decode(node, value.Elem(), key, field)
	case value.Kind() == reflect.Struct:
		d.decodeStruct(node, value, key)
	case value.Kind() == reflect.Map || IsOrderedMapping(value.Type()):
		d.decodeMapping(node, value, key)
	case value.Kind() == reflect.Slice:
		d.decodeList(node, value, key, field)
	default:
		d.decodeScalar(node, value, key, field)
	}
}

var fieldsByType sync.Map

// FieldsOf lists the fields that a file can set. The list is shared, so it is only to be read.
func FieldsOf(t reflect.Type) []reflect.StructField {
	if fields, ok := fieldsByType.Load(t); ok {
		return fields.([]reflect.StructField)
	}
	fields := slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool {
		return !f.IsExported() || f.Anonymous || KeyOf(f) == "" || KeyOf(f) == "-" || Tagged(f, "locked")
	})
	fieldsByType.Store(t, fields)
	return fields
}

func (d Decoder) decodeStruct(node *yaml.Node, value reflect.Value, key string) {
	fields := FieldsOf(value.Type())
	d.sectionFields = fields
	keys := make([]string, len(fields))
	for i, field := range fields {
		keys[i] = KeyOf(field)
		if defaultValue := field.Tag.Get("default"); defaultValue != "" {
			d.decodeScalar(&yaml.Node{Kind: yaml.ScalarNode, Value: defaultValue}, value.FieldByIndex(field.Index), key, field)
		}
	}
	if node.Kind != yaml.MappingNode {
		d.Expect(node, key, yaml.MappingNode, "a mapping with keys such as "+strings.Join(keys[:min(len(keys), 4)], ", "))
		return
	}
	for name, content := range Pairs(node) {
		inner := fault.Key(key, fault.Brief(name.Value))
		d.Lines[inner] = name.Line
		if i := slices.Index(keys, name.Value); i >= 0 {
			d.decode(content, value.FieldByIndex(fields[i].Index), inner, fields[i])
			continue
		}
		if key == "" && strings.HasPrefix(name.Value, "x-") {
			continue // Such a key only holds anchors.
		}
		if node.Style&yaml.FlowStyle != 0 && name != node.Content[0] && isNull(content) && !strings.Contains(name.Value, ":") {
			d.Reject(name, inner, "reads as a key, since a comma ends a value within braces: "+
				"put quotes around a text or brackets around a list, and write a number without commas")
			continue
		}
		d.rejectUnknown(unknownKey{name: name, value: content, section: key, keys: keys})
		if meant := fault.Closest(name.Value, keys); meant != "" && Member(node, meant) == nil {
			d.MarkBroken(fault.Key(key, meant))
		}
	}
	if d.partial {
		return
	}
	for i, field := range fields {
		if inner := fault.Key(key, keys[i]); Tagged(field, "required") && Member(node, keys[i]) == nil && !d.Broken(inner) {
			d.Faults = append(d.Faults, d.Locate(inner, "is missing: add it%s", enumHint(field)))
			d.MarkBroken(inner)
		}
	}
}

func enumHint(field reflect.StructField) string {
	if enum := Enum(field); enum != nil {
		return ", as one of " + strings.Join(enum, ", ")
	}
	return ""
}

// rejectUnknown reports a key that a section does not have. Decode later puts advice in place of its problem.
func (d Decoder) rejectUnknown(key unknownKey) {
	name := fault.Brief(key.name.Value)
	key.fault = len(d.Faults)
	*d.unknown = append(*d.unknown, key)
	d.Reject(key.name, fault.Key(key.section, name), "%q is not a key here: remove it", name)
}

// isKeyAmongNames says whether an entry of a mapping of names is really a key: one of its items', as in `tasks: {prompt: task.md}`,
// or one of the section around it.
func (d Decoder) isKeyAmongNames(name, content *yaml.Node, item reflect.Type) bool {
	if d.partial || item.Kind() != reflect.Struct {
		return false
	}
	return slices.ContainsFunc(slices.Concat(FieldsOf(item), d.sectionFields), func(field reflect.StructField) bool {
		return KeyOf(field) == name.Value && faultOf(content, field) == "" && faultOf(content, reflect.StructField{Type: item}) != ""
	})
}

func (d Decoder) decodeMapping(node *yaml.Node, value reflect.Value, key string) {
	if !d.Expect(node, key, yaml.MappingNode, "a mapping of names to values") {
		return
	}
	if value.Kind() == reflect.Map {
		value.Set(reflect.MakeMap(value.Type()))
	} else {
		value.Set(reflect.MakeSlice(value.Type(), 0, len(node.Content)/2))
	}
	folded := map[string]string{}
	for name, content := range Pairs(node) {
		inner := fault.Key(key, fault.Brief(name.Value))
		d.Lines[inner] = name.Line
		item := reflect.New(value.Type().Elem()).Elem()
		if value.Kind() == reflect.Map {
			if _, free := item.Interface().(json.RawMessage); free {
				d.rejectForgotten(content, inner)
			}
			d.decode(content, item, inner, reflect.StructField{})
			value.SetMapIndex(reflect.ValueOf(name.Value), item)
			continue
		}
		if d.isKeyAmongNames(name, content, item.Field(1).Type()) {
			d.rejectUnknown(unknownKey{name: name, value: content, section: key})
			continue
		}
		if problem := AddName(folded, name.Value); problem != "" {
			d.AddAt(name.Line, inner, "%s", problem)
		}
		item.Field(0).SetString(name.Value)
		d.decode(content, item.Field(1), inner, reflect.StructField{})
		value.Set(reflect.Append(value, item))
	}
}

// rejectForgotten rejects each value that is left out within a free-form one, as those of {a:1} and {a: 0,5} are.
func (d Decoder) rejectForgotten(node *yaml.Node, key string) {
	if isNull(node) && node.Value == "" {
		d.Reject(node, key, "has no value: put a space after each colon and a point in each decimal, or write null")
	}
	for name, content := range Pairs(node) {
		d.rejectForgotten(content, fault.Key(key, fault.Brief(name.Value)))
	}
}

// AddName adds a name to those that are taken, or says what is wrong with it.
// Names become file names, so letter case cannot tell two apart.
func AddName(taken map[string]string, name string) (problem string) {
	other, clash := taken[strings.ToLower(name)]
	switch {
	case !SafeName.MatchString(name):
		return fmt.Sprintf("%q cannot be a name: %s", fault.Brief(name), nameRule)
	case clash && other == name:
		return fmt.Sprintf("the name %q is used twice: rename one", name)
	case clash:
		return fmt.Sprintf("%q differs from %q only in letter case: rename one", name, other)
	}
	taken[strings.ToLower(name)] = name
	return ""
}

func (d Decoder) decodeList(node *yaml.Node, value reflect.Value, key string, field reflect.StructField) {
	items := node.Content
	if node.Kind != yaml.SequenceNode && (Tagged(field, "one") || Tagged(field, "regexp")) {
		items = []*yaml.Node{node}
		isName := value.Type().Elem().Kind() == reflect.String && !Tagged(field, "regexp") && !Tagged(field, "commas")
		if isName && node.Style == 0 && strings.Contains(node.Value, ",") {
			d.Reject(node, key, "would be one item: write [%s] for several, or put it within quotes", fault.Brief(node.Value))
			return
		}
	} else if want := "a list, such as [a, b]"; node.Kind != yaml.SequenceNode {
		if KeyOf(field) == "command" {
			want = "a list of the program and its arguments, such as [sh, -c, \"…\"]"
		}
		d.Expect(node, key, yaml.SequenceNode, want)
		return
	}
	if len(items) == 0 && Tagged(field, "required") {
		d.Reject(node, key, "is empty: give at least one item")
	}
	if KeyOf(field) == "command" && len(items) > 0 && items[0].Style == 0 {
		// A path can hold a space, but a program on the PATH does not.
		if words := strings.Fields(items[0].Value); len(words) > 1 && !strings.Contains(words[0], "/") {
			d.Reject(node, key, "%q would be the program's name: put commas between the words, as in [%s]",
				fault.Brief(items[0].Value), fault.Brief(strings.Join(words, ", ")))
			return
		}
	}
	value.Set(reflect.MakeSlice(value.Type(), len(items), len(items)))
	for i, item := range items {
		d.decode(item, value.Index(i), fault.Key(key, strconv.Itoa(i)), reflect.StructField{Tag: field.Tag})
	}
}

func (d Decoder) decodeScalar(node *yaml.Node, value reflect.Value, key string, field reflect.StructField) {
	want := "one value"
	if value.Kind() == reflect.String {
		want = "text, within quotes if it holds \": \" or starts with { or ["
	}
	if !d.Expect(node, key, yaml.ScalarNode, want) {
		return
	}
	err := setScalar(value, node.Value)
	if err == nil {
		err = checkScalar(value, field)
	}
	if err != nil {
		value.SetZero()
		d.Reject(node, key, "%v", err)
	}
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func setScalar(value reflect.Value, text string) (err error) {
	if value.Kind() == reflect.String {
		value.SetString(text)
		return nil
	}
	text = fault.Brief(text)
	switch target := value.Addr().Interface().(type) {
	case *money.USD:
		*target, err = money.Parse(text)
		return err
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *bool:
		truth, ok := booleans[strings.ToLower(text)]
		if !ok {
			return fmt.Errorf("found %q: write true or false", text)
		}
		*target = truth
	case *float64:
		*target, err = strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(*target) || math.IsInf(*target, 0) {
			return fmt.Errorf("found %q: write a number, such as 1.5", text)
		}
	default:
		number, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
		if err != nil || number >= 1<<53 {
			return fmt.Errorf("found %q: write a whole number of at most 15 digits", text)
		}
		value.SetInt(number)
	}
	return nil
}

var namedEnums = map[string]func() []string{}

// RegisterEnum lets an enum tag stand for values that are known only when the program runs.
func RegisterEnum(tag string, values func() []string) { namedEnums[tag] = values }

// Enum returns the values that a field's enum tag allows, or nil if it has no such tag.
func Enum(field reflect.StructField) []string {
	tag := field.Tag.Get("enum")
	if values := namedEnums[tag]; values != nil {
		return values()
	}
	if strings.HasPrefix(tag, "@") {
		panic("nothing has registered the values of " + tag + ": import the package that defines them")
	}
	if tag == "" {
		return nil
	}
	return strings.Split(tag, ",")
}

func checkScalar(value reflect.Value, field reflect.StructField) error {
	if value.Kind() == reflect.String {
		text, enum := value.String(), Enum(field)
		if enum != nil && !slices.Contains(enum, text) {
			return fmt.Errorf("unknown value %q: %s", fault.Brief(text), fault.Suggest(text, enum))
		}
		if strings.ContainsRune(text, 0) {
			return fmt.Errorf("%q holds a NUL: remove it", fault.Brief(text))
		}
		if !Tagged(field, "regexp") {
			return nil
		}
		if _, err := regexp.Compile(text); err != nil {
			return fmt.Errorf("%s: write a regular expression in RE2's syntax", fault.Brief(err.Error()))
		}
		return nil
	}
	if value.Kind() == reflect.Bool {
		return nil
	}
	float := reflect.TypeFor[float64]()
	number := value.Convert(float).Float()
	least, _ := strconv.ParseFloat(field.Tag.Get("min"), 64)
	most, err := strconv.ParseFloat(field.Tag.Get("max"), 64)
	switch {
	case number < least && value.Type() == reflect.TypeFor[units.Duration]():
		return fmt.Errorf("%v is too short: give a time above zero", value)
	case number < least:
		return fmt.Errorf("%v is too small: the least is %v", value, reflect.ValueOf(least).Convert(value.Type()))
	case err == nil && number > most:
		return fmt.Errorf("%v is too large: the most is %v", value, reflect.ValueOf(most).Convert(value.Type()))
	}
	return nil
}

// freeForm turns a node of any shape into a value for encoding/json. A number keeps its digits.
func (d Decoder) freeForm(node *yaml.Node, key string) any {
	switch {
	case node.Kind == yaml.SequenceNode:
		items := []any{}
		for _, item := range node.Content {
			items = append(items, d.freeForm(item, key))
		}
		return items
	case node.Kind == yaml.MappingNode:
		members := map[string]any{}
		for name, content := range Pairs(node) {
			members[name.Value] = d.freeForm(content, key)
		}
		return members
	case isNull(node):
		return nil
	case node.ShortTag() == "!!bool":
		return booleans[strings.ToLower(node.Value)]
	case node.ShortTag() == "!!int" || node.ShortTag() == "!!float":
		if json.Valid([]byte(node.Value)) {
			return json.RawMessage(node.Value)
		}
		d.Reject(node, key, "%s is not a number in JSON: write it in plain decimals, or within quotes", fault.Brief(node.Value))
	}
	return node.Value
}
