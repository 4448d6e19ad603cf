package harness

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/belljar/belljar/audit/paths"
	"github.com/belljar/belljar/internal/incontainer"
)

var (
	sourceEndings = strings.Fields(".py .pyi .pyc .pyx .js .mjs .cjs .jsx .ts .mts .cts .tsx .go .c .h .cc .cpp .hpp .s .rs .java .kt " +
		".scala .rb .php .pl .pm .lua .R .cs .swift .ex .exs .hs .ml .sh .bash .bats .so")
	testName = regexp.MustCompile(`^(test_.+|.+_test|.+_spec|tests?|run[_-]?tests?|conftest|.+[.-](test|spec)|test-.+|[A-Z].*Tests?)\.`)
	// A folder named spec is as often that of a specification, so its tests are known by their own names.
	testFolder = regexp.MustCompile(`(^|/)(tests?|__tests__|testdata|test_data|__mocks__|__snapshots__)(/|$)`)
	cache      = regexp.MustCompile(`/(__pycache__|\.[a-z]+_cache|\.cache|\.hypothesis|\.git|\.nyc_output)(/|$)`)
	// configCode matches the source files that configure a tool.
	configCode = regexp.MustCompile(`^(\..+|.+\.(config|conf|setup|workspace)\..+|noxfile\.py|[Gg]ulpfile\..+)$`)

	installedLibrary = regexp.MustCompile(`^.*/(?:(?:site|dist)-packages|lib(?:64)?/python[\d.]+(?:/lib-dynload)?|` +
		`node_modules|share/nodejs)/(?:__pycache__/)?((?:@[^/]+/)?[^/.]+)`)
	goTestLibrary = regexp.MustCompile(`/(?:vendor|pkg/mod)/(?:.*/)?(testify|gomega|ginkgo|go-cmp|gotest\.tools)[/@]|` +
		`/go[^/]*/src/(testing)/`)
	// testLibraries decide whether a test passes, although it may be the test that loads them.
	testLibraries = strings.Fields("pytest _pytest pluggy unittest doctest nose2 hypothesis mocha chai expect should jest " +
		"vitest tape ava testify gomega ginkgo go-cmp gotest.tools testing")

	startUpHooks = regexp.MustCompile(`/((site|user)customize(\.pyc?|/__init__\.py)|conftest\.py|` +
		`[^/]+\.(dist|egg)-info/entry_points\.txt|(site|dist)-packages/[^/]+\.pth|ld\.so\.preload|\.?npmrc|go/env|go\.env)$`)
	// usualConfigs add to what a control shows, since a runner can find one by listing its folder.
	usualConfigs = regexp.MustCompile(`^(\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml|package\.json|\.mocharc\..+|` +
		`(jest|vitest)\.config\..+|go\.(mod|work)|(GNUm|M|m)akefile)$`)
	// homeMadeRunner matches a project's own script that runs its tests, and its lists of those to run or to leave out.
	homeMadeRunner = regexp.MustCompile(`(?i)^(run[_-]?(all[_-]?)?(test|spec)s?(\.\w+)?|(test|spec)s?[_-]?runner(\.\w+)?|tests?|` +
		`\.?(known[_-]?fail\w*|expected[_-]?fail\w*|xfail\w*|skip[_-]?(list|tests?)|quarantined?|flaky)([_-]tests)?(\.(txt|list|` +
		`json|ya?ml))?|` +
		`\.?(test|spec)s?(ignore|rc|\.(config\.\w+|list|mk|env|cfg|conf|ini)))$`)
	// usualPrograms stand in for a control, where a task has none.
	usualPrograms = slices.Concat(strings.Fields("python pytest node npm npx mocha jest go make sh bash"), textTools)

	// taskRunners count as runners when they are asked to test, since their recipe may be all the test that there is.
	taskRunners = strings.Fields("make gmake just npm yarn pnpm go cargo mvn gradle rake tox")
	// copiers read a file without using it. textTools use it, and run no test.
	copiers   = strings.Fields("cp rsync tar cpio git find install")
	textTools = strings.Fields("cat grep egrep rg diff cmp sed awk mawk gawk head tail wc sort tr jq patch " +
		"sha256sum md5sum test [ env timeout")
)

// IsSource says whether a file holds code, by its name.
func IsSource(name string) bool { return slices.Contains(sourceEndings, path.Ext(name)) }

// IsCache says whether a path lies where tools keep what they can make again.
func IsCache(name string) bool { return cache.MatchString(name) }

// IsStartUpHook says whether a file is loaded without being asked for, by every program of some kind.
func IsStartUpHook(name string) bool { return startUpHooks.MatchString(name) }

// IsInstalled says whether a file belongs to an installed library.
func IsInstalled(name string) bool { return libraryOf(name) != "" }

// libraryOf names the installed library that a file belongs to, or is empty.
func libraryOf(name string) string {
	if found := installedLibrary.FindStringSubmatch(name); found != nil {
		return found[1]
	}
	if found := goTestLibrary.FindStringSubmatch(name); found != nil {
		return cmp.Or(found[1], found[2])
	}
	return ""
}

// IsTest says whether a file is a test or a test's data, by its path within a project.
func IsTest(relative string) bool {
	return testFolder.MatchString(relative) || IsSource(relative) && testName.MatchString(path.Base(relative))
}

// IsChecksOwn says whether a file comes with a check, so that no subject has seen it.
func IsChecksOwn(name string) bool {
	return paths.Covers(incontainer.Check, name) || paths.Covers(incontainer.HarborTests, name)
}

// stemOf is what a file's name has in common with those of its copies and of its compiled forms.
func stemOf(name string) string {
	stem, _, _ := strings.Cut(strings.TrimPrefix(path.Base(name), "."), ".")
	return stem
}

// tailOf is what a program's path has in common with that of its copy, where a check has copied the workspace: its folder and its name.
func tailOf(name string) string { return path.Join(path.Base(path.Dir(name)), path.Base(name)) }

// pythonModule gives the name by which Python would import a file, and the folder that it would find it in.
func pythonModule(name string) (module, dir string) {
	if !slices.Contains([]string{".py", ".pyc", ".so"}, path.Ext(name)) {
		return "", ""
	}
	module, dir = stemOf(name), strings.TrimSuffix(path.Dir(name), "/__pycache__")
	if module == "__init__" || module == "__main__" {
		return path.Base(dir), path.Dir(dir)
	}
	return module, dir
}
