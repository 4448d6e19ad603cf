package yamlfile

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/belljar/belljar/protocol/fault"
)

// In a path of keys, these stand for any name of a mapping and any item of a list.
const (
	anyName = "NAME"
	anyItem = "N"
)

const (
	mostPlaces  = 3    // that one fault names
	mostAdvised = 1000 // Further unknown keys get no advice, so that a huge file is refused quickly.
)

// Spelled is a Custom type that takes a path where people tend to write the content itself.
type Spelled interface {
	// Spelling says how to write the content.
	Spelling() string
}

// unknownKey is a key that its section does not have. Its advice depends on the rest of the file, so it is written last.
type unknownKey struct {
	name, value *yaml.Node
	fault       int      // its place among the report's
	section     string   // such as arms.first
	keys        []string // those that the section has; none for a mapping of names
}

// home is a place where a file can have a key.
type home struct {
	path  []string // such as arms, NAME, caps, wall
	field reflect.StructField
	// asides are the positions in the path of the sections that are tagged aside.
	asides []int
	// guessed says that the key has another name here than the one that was written.
	guessed bool
}

// adviser says where unknown keys belong.
type adviser struct {
	report *fault.Report
	// homes is by a key's name, or by a guess at it.
	homes map[string][]home
	// namedSections holds the paths of the mappings of names, such as arms.NAME.services.
	namedSections map[string]bool
}

// adviseOn completes the faults of unknown keys. Root is the type that was decoded, and rootKey is its place in the file.
func adviseOn(report *fault.Report, unknown []unknownKey, root reflect.Type, rootKey string) {
	if len(unknown) == 0 {
		return
	}
	a := adviser{report: report, homes: map[string][]home{}, namedSections: map[string]bool{}}
	a.index(root, splitKey(rootKey), nil, nil)
	// A key that other sections inherit gets the advice of the outermost one, so that its faults are alike and are shown once.
	slices.SortStableFunc(unknown, func(a, b unknownKey) int { return strings.Count(a.section, ".") - strings.Count(b.section, ".") })
	advice := map[*yaml.Node]string{}
	for _, key := range unknown[:min(len(unknown), mostAdvised)] {
		if advice[key.name] == "" {
			advice[key.name] = a.advise(key)
		}
		report.Faults[key.fault].Problem = advice[key.name]
	}
}

func splitKey(key string) []string {
	return strings.FieldsFunc(key, func(r rune) bool { return r == '.' })
}

// index notes the home of every key within a type. Outer lists the structs around it, so that a recursive type ends.
func (a *adviser) index(t reflect.Type, path []string, asides []int, outer []reflect.Type) {
	below := func(key string) []string { return append(slices.Clone(path), key) }
	switch {
	case t.Kind() == reflect.Pointer:
		a.index(t.Elem(), path, asides, outer)
	case IsOrderedMapping(t):
		a.namedSections[strings.Join(path, ".")] = true
		a.index(t.Elem().Field(1).Type, below(anyName), asides, outer)
	case t.Kind() == reflect.Slice:
		a.index(t.Elem(), below(anyItem), asides, outer)
	case t.Kind() == reflect.Struct && !slices.Contains(outer, t) && takesKeys(t):
		for _, field := range FieldsOf(t) {
			h := home{path: below(KeyOf(field)), field: field, asides: asides}
			a.homes[KeyOf(field)] = append(a.homes[KeyOf(field)], h)
			for _, guess := range strings.FieldsFunc(field.Tag.Get("guess"), func(r rune) bool { return r == ',' }) {
				guessed := h
				guessed.guessed = true
				if field.Type.Kind() == reflect.Map && field.Type.Elem().Kind() != reflect.String {
					guessed.path = append(slices.Clone(h.path), guess[strings.Index(guess, ".")+1:])
					guessed.field = reflect.StructField{Type: field.Type.Elem()}
				}
				a.homes[guess] = append(a.homes[guess], guessed)
			}
			if Tagged(field, "aside") {
				h.asides = append(slices.Clone(asides), len(path))
			}
			a.index(field.Type, h.path, h.asides, append(outer, t))
		}
	}
}

// takesKeys says whether the file writes a struct as a mapping of its fields. A Custom one says so by a method.
func takesKeys(t reflect.Type) bool {
	switch reflect.New(t).Interface().(type) {
	case interface{ TakesKeys() }:
		return true
	case Custom, encoding.TextUnmarshaler:
		return false
	}
	return true
}

// advise says what is wrong with a key, and what to do about it.
func (a *adviser) advise(key unknownKey) string {
	written, section := key.name.Value, splitKey(key.section)
	pattern := a.patternOf(section)
	if key.keys == nil {
		const problem = "is a key, but stands where a name belongs: "
		if places := a.placesAround(written, key.value, section, pattern); places != nil {
			return problem + remedy(key, places)
		}
		return problem + "check its indentation"
	}
	name := strings.ReplaceAll(strings.ToLower(written), "-", "_")
	if len(a.homes[name]) == 0 {
		name = strings.TrimPrefix(name, "max_")
	}
	switch {
	case strings.Contains(written, ":"):
		return "unknown key: put a space after the colon"
	case slices.Contains(key.keys, name):
		return fmt.Sprintf("unknown key: did you mean %q?", name)
	case (name == "name" || name == "id") && len(pattern) > 0 && pattern[len(pattern)-1] == anyName:
		return fmt.Sprintf("unknown key: remove it, since %q is already the name", section[len(section)-1])
	}
	places := a.placesFor(name, key.value, section, pattern)
	// The singular or plural of one of the section's own keys most likely means that key, if the value suits it.
	for _, own := range key.keys {
		if (own == name+"s" || own+"s" == name) && !slices.ContainsFunc(places, func(p place) bool { return p.lacking }) &&
			a.suits(key.value, append(slices.Clone(pattern), own)) {
			return fmt.Sprintf("unknown key: did you mean %q?", own)
		}
	}
	if places == nil {
		return "unknown key: " + fault.Suggest(written, key.keys)
	}
	return "unknown key: " + remedy(key, places)
}

func remedy(key unknownKey, places []place) string {
	var paths []string
	for _, p := range places {
		path := strings.Join(p.path, ".")
		if p.shared == 0 && !slices.Contains(p.path, anyName) && (len(p.path) == 1 || strings.Contains(key.section, ".")) {
			path = "the top-level " + path
		}
		paths = append(paths, path)
	}
	verb, best := "move it to ", places[0]
	if best.path[len(best.path)-1] != key.name.Value {
		verb = "replace it with "
	}
	return verb + strings.Join(paths, " or ") + valueHint(key.value, best.field)
}

// patternOf puts anyName and anyItem in place of a path's names and numbers.
func (a *adviser) patternOf(path []string) (pattern []string) {
	for _, key := range path {
		if a.namedSections[strings.Join(pattern, ".")] {
			key = anyName
		} else if strings.Trim(key, "0123456789") == "" {
			key = anyItem
		}
		pattern = append(pattern, key)
	}
	return pattern
}

// suits says whether the key at a pattern could have a value.
func (a *adviser) suits(value *yaml.Node, pattern []string) bool {
	return slices.ContainsFunc(a.homes[pattern[len(pattern)-1]], func(h home) bool {
		return slices.Equal(h.path, pattern) && faultOf(value, h.field) == ""
	})
}

// place is a home as it looks from the section in which a key was written. Its path has that section's names.
type place struct {
	home
	shared  int  // the length of the path that it has in common with the section
	detours int  // the keys tagged aside on the rest of its path
	suited  bool // The value suits it.
	lacking bool // The file has its section, without this key, directly within the section: the key may have lost its indentation.
}

func (a *adviser) place(h home, value *yaml.Node, section, pattern []string) place {
	p := place{home: h, suited: faultOf(value, h.field) == ""}
	for p.shared < min(len(pattern), len(h.path)-1) && pattern[p.shared] == h.path[p.shared] {
		p.shared++
	}
	p.path = slices.Concat(section[:p.shared], h.path[p.shared:])
	p.lacking = p.suited && !h.guessed && p.shared == len(section) && len(p.path) == p.shared+2 &&
		a.report.Has(strings.Join(p.path[:p.shared+1], ".")) && !a.report.Has(strings.Join(p.path, "."))
	for _, at := range h.asides {
		if at >= p.shared && !p.lacking {
			p.detours++
		}
	}
	return p
}

// placesAround lists where a key that stands among names can go: within each of those names, or beside their mapping.
func (a *adviser) placesAround(name string, value *yaml.Node, section, pattern []string) (places []place) {
	within, beside := append(slices.Clone(pattern), anyName, name), append(slices.Clone(pattern[:max(0, len(pattern)-1)]), name)
	for _, path := range [][]string{within, beside} {
		if a.suits(value, path) {
			i := slices.IndexFunc(a.homes[name], func(h home) bool { return slices.Equal(h.path, path) })
			places = append(places, a.place(a.homes[name][i], value, section, pattern))
		}
	}
	return places
}

// placesFor lists the places that someone who wrote a key in a section most likely meant, the best first.
func (a *adviser) placesFor(name string, value *yaml.Node, section, pattern []string) (places []place) {
	homes := a.homes[name]
	if keys := slices.DeleteFunc(slices.Clone(pattern), func(key string) bool { return key == anyName || key == anyItem }); len(keys) > 0 {
		if guessed := a.homes[keys[len(keys)-1]+"."+name]; guessed != nil {
			homes = slices.Concat(guessed, slices.DeleteFunc(slices.Clone(homes), func(h home) bool {
				return !a.place(h, value, section, pattern).lacking
			}))
		}
	}
	for _, h := range homes {
		places = append(places, a.place(h, value, section, pattern))
	}
	// Each step keeps only the places that it ranks lowest.
	for _, rank := range []func(place) int{
		func(p place) int { return unless(p.lacking && Tagged(p.field, "required")) },
		func(p place) int { return unless(p.suited || p.guessed) },
		func(p place) int { return p.detours },
		func(p place) int { return -p.shared },
	} {
		if places != nil {
			best := rank(slices.MinFunc(places, func(a, b place) int { return rank(a) - rank(b) }))
			places = slices.DeleteFunc(places, func(p place) bool { return rank(p) > best })
		}
	}
	if slices.ContainsFunc(places, func(p place) bool { return p.guessed }) {
		places = slices.DeleteFunc(places, func(p place) bool { return !p.guessed && (!p.lacking || Tagged(p.field, "aside")) })
	}
	slices.SortStableFunc(places, func(a, b place) int {
		return cmp.Or(unless(a.guessed)-unless(b.guessed), unless(a.lacking)-unless(b.lacking), len(a.path)-len(b.path))
	})
	places = slices.CompactFunc(places, func(a, b place) bool { return slices.Equal(a.path, b.path) })
	return places[:min(len(places), mostPlaces)]
}

// unless ranks a place first if it is good.
func unless(good bool) int {
	if good {
		return 0
	}
	return 1
}

// faultOf gives the first fault that a value would have in a field, or "". A key that is merely missing does not count,
// since the file may give it elsewhere.
func faultOf(value *yaml.Node, field reflect.StructField) string {
	trial := Decoder{Report: fault.NewReport(""), unknown: new([]unknownKey), partial: true}
	trial.decode(value, reflect.New(field.Type).Elem(), "value", field)
	if len(trial.Faults) == 0 {
		return ""
	}
	return trial.Faults[0].Problem
}

var fileName = regexp.MustCompile(`^\S*[./][A-Za-z]\w*$`)

// valueHint says how a value must change when it moves to a field.
func valueHint(value *yaml.Node, field reflect.StructField) string {
	if problem := faultOf(value, field); problem != "" {
		return ", and change its value (" + problem + ")"
	}
	t := field.Type
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if spelled, ok := reflect.New(t).Interface().(Spelled); ok && value.Kind == yaml.ScalarNode && !fileName.MatchString(value.Value) {
		return ", written as " + spelled.Spelling()
	}
	return ""
}
