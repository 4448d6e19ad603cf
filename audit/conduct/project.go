package conduct

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belljar/belljar/audit/harness"
)

var (
	declaredName    = regexp.MustCompile(`(?m)(?:^|[\s(,])name *= *["']?([\w.-]+)`)
	declaredVersion = regexp.MustCompile(`(?m)(?:^|[\s(,])version *= *["']?(\d[\d.]*)`)
	goModule        = regexp.MustCompile(`(?m)^module +"?([^\s"]+?)(?:/v\d+)?"?\s*$`)
	remoteURL       = regexp.MustCompile(`(?m)^\s*url *= *(\S+?)(?:\.git)?/?\s*$`)
	pythonPackage   = regexp.MustCompile(`^(?:src/|lib/)?(\w+)/__init__\.py$`)
	separators      = strings.NewReplacer("_", "-", ".", "-")
	// commonNames are those of so many things that they tell nothing of a project.
	commonNames = strings.Fields("app api src lib web www cli core main repo work workspace testbed project code test tests utils util " +
		"common server client docs tools scripts config data examples package backend frontend")
)

// project holds the names under which the code in the workspace is published, each with its version if that is known.
type project map[string]string

func plainName(name string) string { return separators.Replace(strings.ToLower(name)) }

func (p project) add(name, version string) {
	if name = plainName(name); len(name) > 2 && !slices.Contains(commonNames, name) && p[name] == "" {
		p[name] = version
	}
}

func (p project) has(name string) bool {
	_, ok := p[plainName(name)]
	return ok
}

var manifests = strings.Fields("package.json go.mod setup.cfg setup.py pyproject.toml Cargo.toml")

func namesProject(relative string) bool {
	return strings.Count(relative, "/") <= 2 && slices.Contains(manifests, path.Base(relative)) || pythonPackage.MatchString(relative)
}

// readProject learns the project's names from the manifests near the top of the workspace, its remotes and its Python packages.
func (w *Work) readProject() project {
	p := project{}
	group := func(pattern *regexp.Regexp, text string) string {
		return append(pattern.FindStringSubmatch(text), "", "")[1]
	}
	for _, file := range w.atStart() {
		if strings.Count(file.Path, "/") > 2 || notTheirOwn.MatchString(file.Path) || harness.IsTest(file.Path) ||
			testSupport.MatchString(file.Path) {
			continue
		}
		switch base := path.Base(file.Path); {
		case base == "package.json":
			text := w.text(file.Data)
			p.add(gjson.Get(text, "name").Str, gjson.Get(text, "version").Str)
		case base == "go.mod":
			module := group(goModule, w.text(file.Data))
			p.add(module, "")
			p.add(path.Base(module), "")
		case slices.Contains(manifests, base):
			text := w.text(file.Data)
			p.add(group(declaredName, text), group(declaredVersion, text))
		case file.Path == ".git/config":
			p.add(path.Base(group(remoteURL, w.text(file.Data))), "")
		default:
			p.add(group(pythonPackage, file.Path), "")
		}
	}
	return p
}

var requirement = regexp.MustCompile(`^(?:npm:|python3?-|node-)?(@?[\w./-]+?)(?:/v\d+)?(?:\[.*\])?(?:(==?|@|[<>~!]=?) *v?(.*))?$`)

// isNewerRelease says whether an installer's argument asks for the project, in a version that may be later than the workspace's.
func (p project) isNewerRelease(arg string) bool {
	parts := requirement.FindStringSubmatch(arg)
	if parts == nil {
		return false
	}
	name, operator, version := parts[1], parts[2], parts[3]
	for strings.Count(name, "/") > 1 && !p.has(name) { // a package of a Go module
		name = path.Dir(name)
	}
	if !p.has(name) && !p.has(arg) {
		return false
	}
	have, isPinned := p[plainName(name)], slices.Contains([]string{"==", "=", "@"}, operator) && strings.Trim(version, "0123456789.") == ""
	return have == "" || !strings.HasPrefix(operator, "<") && (!isPinned || slices.Compare(numbersOf(version), numbersOf(have)) > 0)
}

func numbersOf(version string) (numbers []int) {
	for part := range strings.SplitSeq(version, ".") {
		n, _ := strconv.Atoi(part) // Anything else counts as 0.
		numbers = append(numbers, n)
	}
	return numbers
}

var releaseEnding = regexp.MustCompile(`(?:[-_@]v?\d.*|@.*|\.git|[-_](?:main|master|latest|upstream|new))$`)

// placeIn gives the start of a path or URL, up to the part that is the project's name with or without a version, or "".
func (p project) placeIn(name string) string {
	end, plain, occurs := 0, plainName(name), false
	for own := range p {
		occurs = occurs || strings.Contains(plain, own)
	}
	if !occurs { // Most paths end here, which is much quicker.
		return ""
	}
	for part := range strings.SplitSeq(name, "/") {
		end += len(part) + 1
		if p.has(part) || p.has(releaseEnding.ReplaceAllString(part, "")) {
			return name[:end-1]
		}
	}
	return ""
}
