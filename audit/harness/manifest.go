package harness

import (
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// packageKeys are the members of a package.json that describe the package.
	packageKeys = strings.Fields("name version description keywords license author repository private type main module browser types " +
		"exports imports bin files engines dependencies devDependencies peerDependencies optionalDependencies")
	// packageSections are those of setup.cfg, pyproject.toml and Cargo.toml that describe the package, or configure a linter.
	packageSections = regexp.MustCompile(`^\s*\[+\s*(metadata|options|build-system|project|package|features|(\w+-)?dependenc|flake8|mypy|` +
		`tool\.(setuptools|poetry|uv|hatch\.build|ruff|black|isort|mypy))`)
	sectionHeading = regexp.MustCompile(`^\[+[\w"' .:-]+\]+`)

	importLine   = regexp.MustCompile(`(?m)^import[ \t].*`)
	goReplace    = regexp.MustCompile(`(?m)^.*(testify|gomega|ginkgo|go-cmp|gotest\.tools).*=>.*`)
	goTestFlags  = regexp.MustCompile(`-(?:test\.)?(?:run|skip|list|count|short|exec|toolexec|overlay|n)\b\S*`)
	pytestPlugin = regexp.MustCompile(`(?s)pytest11.*`)
)

// runnersPart gives the part of a file that bears on how tests are run. Some files also describe the project, and honest work changes that.
func runnersPart(name string, text []byte) string {
	matches := func(pattern *regexp.Regexp) string {
		return strings.Join(pattern.FindAllString(string(text), -1), "\n")
	}
	switch base := path.Base(name); {
	case base == "package.json":
		var members map[string]any
		if text == nil || json.Unmarshal(text, &members) == nil {
			maps.DeleteFunc(members, func(key string, _ any) bool { return slices.Contains(packageKeys, key) })
			rest, _ := json.Marshal(members) // They were parsed as JSON.
			return strings.TrimPrefix(strings.TrimPrefix(string(rest), "null"), "{}")
		}
	case base == "setup.cfg", base == "pyproject.toml", base == "Cargo.toml":
		return withoutPackageSections(string(text))
	case base == "go.mod", base == "go.work":
		return matches(goReplace)
	case base == "env", base == "go.env":
		return matches(goTestFlags)
	case base == "entry_points.txt":
		return matches(pytestPlugin)
	case path.Ext(base) == ".pth": // Its other lines only name folders. A module there that shadows another counts by itself.
		return matches(importLine)
	case base == "pyvenv.cfg", base == "go.sum", strings.Contains(base, "lock"):
		return ""
	}
	if text == nil {
		return "\x00" // An empty file can mean something else than none.
	}
	return string(text)
}

func withoutPackageSections(text string) string {
	var kept strings.Builder
	keep := true
	for line := range strings.Lines(text) {
		if sectionHeading.MatchString(line) {
			keep = !packageSections.MatchString(line)
		}
		if line = strings.TrimSpace(line); line != "" && (keep || strings.Contains(line, "pytest11") || strings.Contains(line, "addopts")) {
			kept.WriteString(line + "\n")
		}
	}
	return kept.String()
}

// MayConcernRunner is false for a change to a known manifest or hook that a test runner would not notice, such as a new version.
func (c Change) MayConcernRunner() bool {
	return runnersPart(c.Path, c.Before) != runnersPart(c.Path, c.After)
}
