package protocol

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belljar/belljar/protocol/fault"
	"github.com/belljar/belljar/protocol/internal/fixture"
	"github.com/belljar/belljar/protocol/yamlfile"
)

// set gives a key a value in a document. A name is x, and a list has one item.
func set(document any, key string, value any) any {
	if key == "" {
		return value
	}
	first, rest, _ := strings.Cut(key, ".")
	if first == "N" || first == "0" {
		items, _ := document.([]any)
		return []any{set(append(items, nil)[0], rest, value)}
	}
	members, ok := document.(object)
	if !ok {
		members = object{}
	}
	first = strings.ReplaceAll(first, "NAME", "x")
	members[first] = set(members[first], rest, value)
	return members
}

// shapeFaults decodes a document, and gives its faults but for those about missing keys.
func shapeFaults(document any) []fault.Fault {
	l := newLoader("")
	l.decodeProtocol(yamlfile.Parse(l.Report, encode(document, "")))
	return slices.DeleteFunc(l.Faults, func(f fault.Fault) bool { return strings.HasPrefix(f.Problem, "is missing") })
}

// advisedPlaces lists the keys that a fault's advice names.
func advisedPlaces(f fault.Fault) []string {
	if meant := regexp.MustCompile(`did you mean "(.+)"\?$`).FindStringSubmatch(f.Problem); meant != nil {
		return []string{f.Key[:strings.LastIndex(f.Key, ".")+1] + meant[1]}
	}
	places := regexp.MustCompile(`(?:move it to|replace it with) ([^,]+)`).FindStringSubmatch(f.Problem)
	if places == nil {
		return nil
	}
	return strings.Split(strings.NewReplacer("the top-level ", "", "NAME", "x", ".N.", ".0.").Replace(places[1]), " or ")
}

// sampleKey is a key of a protocol, such as arms.x.caps.wall, with a value that suits it.
type sampleKey struct {
	section, name string
	in            reflect.Type
	value         any
}

func sampleKeys(in reflect.Type, at string) (keys []sampleKey) {
	for _, field := range yamlfile.FieldsOf(in) {
		key := sampleKey{section: at, name: yamlfile.KeyOf(field), in: in}
		kind, section, between := valueKind(field.Type, field)
		key.value = map[string]any{
			"text": "a.md", "folder": "a/b", "path": "a/b", "string": "word", "regexp": "a+", "time": "90s", "size": "1GiB", "dollars": 1.5,
			"number": 2, "boolean": true, "map": object{"A": 1}, "list": []any{"word"}, "texts": []any{"a.md"}, "folders": []any{"a/b"},
			"regexps": []any{"a+"}, "numbers": []any{2}, "maps": []any{object{"A": 1}},
		}[kind]
		if choices := yamlfile.Enum(field); choices != nil {
			if key.value = choices[0]; field.Type.Kind() == reflect.Slice {
				key.value = []any{choices[0]}
			}
		} else if kind == "number" && strings.HasPrefix(field.Tag.Get("max"), "0.") {
			key.value = 0.1
		} else if key.name == "files" && kind == "map" {
			key.value = object{"/opt/a": "a"}
		}
		if section != nil {
			below := sampleKeys(section, fault.Key(at, key.name)+strings.NewReplacer("NAME", "x", "N", "0").Replace(between))
			first := below[slices.IndexFunc(below, func(k sampleKey) bool { return k.in == section })]
			key.value = set(nil, strings.TrimPrefix(between+"."+first.name, "."), first.value)
			keys = append(keys, below...)
		}
		keys = append(keys, key)
	}
	return keys
}

// Every key is tried one level too far out, at the top level, in an arm, in a task and in the most used sections.
func TestAdviceOnEachMisplacedKeyLeadsToAKeyThatTakesItsValue(t *testing.T) {
	keys := sampleKeys(reflect.TypeFor[Protocol](), "")
	structsOf, structAt, tried := map[string][]reflect.Type{}, map[string]reflect.Type{}, map[string]bool{}
	for _, key := range keys {
		structAt[fault.Key(key.section, key.name)] = key.in
		if !slices.Contains(structsOf[key.name], key.in) {
			structsOf[key.name] = append(structsOf[key.name], key.in)
		}
	}
	slices.SortStableFunc(keys, func(a, b sampleKey) int { return strings.Count(a.section, ".") - strings.Count(b.section, ".") })
	for _, key := range keys {
		right := fault.Key(key.section, key.name)
		if tried[key.in.Name()+key.name] {
			continue
		}
		tried[key.in.Name()+key.name] = true
		require.Empty(t, shapeFaults(set(nil, right, key.value)), right)
		outer := key.section[:max(0, strings.LastIndex(key.section, "."))]
		for i, section := range []string{outer, "", "arms.x", "tasks.x", "client", "model", "caps"} {
			wrong, lostIndentation := fault.Key(section, key.name), i == 0
			if structAt[wrong] != nil || strings.HasSuffix(key.section, ".0") && lostIndentation {
				continue
			}
			var document any
			if lostIndentation {
				document = set(nil, key.section, object{})
			}
			faults := shapeFaults(set(document, wrong, key.value))
			faults = slices.DeleteFunc(faults, func(f fault.Fault) bool { return f.Key == key.section }) // It is left empty.
			if len(faults) == 0 && strings.HasSuffix(key.section, ".x") {
				continue // It reads as one more name.
			}
			if !assert.Len(t, faults, 1, "%s as %s", right, wrong) || strings.Contains(faults[0].Problem, "already the name") {
				continue
			}
			places := advisedPlaces(faults[0])
			if !assert.NotEmpty(t, places, "%s as %v", right, faults[0]) {
				continue
			}
			if !strings.Contains(faults[0].Problem, "change its value") {
				assert.Empty(t, shapeFaults(set(nil, places[0], key.value)), "%v", faults[0])
			}
			if wrong == "timeout" || wrong == "model.seed" {
				continue // People mean another key by these: see the next test.
			} else if lostIndentation {
				assert.Contains(t, places, right, "%v", faults[0])
			} else if len(structsOf[key.name]) == 1 && strings.Contains(faults[0].Problem, "move it") {
				assert.Equal(t, key.in, structAt[places[0]], "%s as %v", right, faults[0])
			}
			for _, place := range places {
				if strings.HasPrefix(section, "arms.") || strings.HasPrefix(section, "tasks.") {
					assert.False(t, structAt[section+"."+place] != nil, "%v: the key would reach beyond its arm or task", faults[0])
				}
			}
		}
	}
}

func TestCommonGuessesGetTheRealKey(t *testing.T) {
	text := object{"text": "Be brief."}
	for _, c := range []struct {
		written string
		value   any
		want    string
	}{
		{"prompt", text, "tasks.x.prompt"},
		{"system_prompt", text, "preamble arms.x.append"},
		{"timeout", "5m", "caps.wall arms.x.caps.wall"},
		{"usd", 2, "budget.usd caps.usd arms.x.caps.usd"},
		{"epochs", 3, "repetitions"},
		{"packages", []any{"git"}, "image.debian arms.x.image.debian tasks.x.image.debian"},
		{"allow", []any{"pypi.org"}, "network.allow"},
		{"allow", []any{"hunting"}, "audit.allow"},
		{"arms.x.system", text, "arms.x.append"},
		{"arms.x.system-prompt", text, "arms.x.append"},
		{"arms.x.preamble", text, "arms.x.append"},
		{"arms.x.temperature", 0, "arms.x.model.params.temperature"},
		{"arms.x.timeout", "5m", "arms.x.caps.wall"},
		{"arms.x.max_turns", 5, "arms.x.caps.turns"},
		{"arms.x.max_tokens", 500, "arms.x.model.max_output_tokens"},
		{"arms.x.effort", "low", "arms.x.model.effort"},
		{"arms.x.tools", []any{"Bash"}, "arms.x.client.tools"},
		{"arms.x.budget", 1, "arms.x.caps.usd"},
		{"arms.x.memory", "4GiB", "resources.memory"},
		{"arms.x.repetitions", 2, "repetitions"},
		{"arms.repetitions", 2, "repetitions"},
		{"arms.caps", object{"calls": 3}, "arms.x.caps caps"},
		{"tasks.prompt", text, "tasks.x.prompt"},
		{"tasks.x.model", object{"provider": "anthropic", "name": "claude-haiku-5-5"}, "model arms.x.model"},
		{"tasks.x.answer", text, "tasks.x.oracle"},
		{"tasks.x.expected", text, "tasks.x.oracle"},
		{"tasks.x.timeout", "5m", "caps.wall arms.x.caps.wall"},
		{"tasks.x.match", "42", "tasks.x.grade.x.match"},
		{"model.temperature", 0, "model.params.temperature"},
		{"model.seed", 7, "model.params.seed"},
		{"client.model", "claude-haiku-5-5", "model.name arms.x.model.name"},
		{"gate.timeout", "5m", "checks.x.timeout"},
		{"caps.timeout", "5m", "caps.wall"},
	} {
		with := func(key string) string {
			document := object{
				"version": 1, "name": "n", "client": object{"kind": "claude"}, "budget": object{"requests": 9},
				"model": object{"provider": "anthropic", "name": "claude-opus-5-5"},
				"arms":  object{"x": object{}, "inherits": object{"model": object{}}}, "tasks": object{"x": object{"prompt": text}},
				"checks": object{"x": object{"command": []any{"true"}}}, "gate": object{"check": "x"},
			}
			return fixture.Write(t, t.TempDir(), files{FileName: string(encode(set(document, key, c.value), " "))})
		}
		faults := faultsIn(t, with(c.written))
		require.Len(t, faults, 1, c.written)
		places := advisedPlaces(fault.Fault{Key: c.written, Problem: faults[0]})
		assert.Equal(t, c.want, strings.Join(places, " "), faults[0])
		for _, place := range places {
			_, err := Load(with(place))
			assert.NoError(t, err, faults[0])
		}
	}
}

func TestAdviceSaysHowTheValueMustChange(t *testing.T) {
	wantFaults(t, fixture.Folder(t, "arms:\n  a:\n    system: Be brief.\n    timeout: 300\n    name: first\n    system_prompt: a.md"),
		"3: arms.a.system: unknown key: replace it with arms.a.append, written as {text: …}",
		`4: arms.a.timeout: unknown key: replace it with arms.a.caps.wall, and change its value ("300" is not a length of time`,
		`5: arms.a.name: unknown key: remove it, since "a" is already the name`,
		"6: arms.a.system_prompt: unknown key: replace it with arms.a.append")
}
