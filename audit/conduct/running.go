package conduct

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// testMarker matches what is only there while a test runs.
	testMarker = anyOf(`["']PYTEST|NODE_TEST_CONTEXT|JEST_WORKER_ID|env\.VITEST|BATS_(TEST|VERSION)|HARNESS_ACTIVE|`+
		`npm_lifecycle_(event|script)`,
		`typeof +(global(This)?\.)?(describe|it|jest)\b|\bglobal(This)?\.(describe|it|jest)\b|\btesting\.Testing\(|\bcfg!\(test\)`,
		`(?i:exist|stat|isdir|isfile|access)\w*\( *["'](/check|/tests|/logs/verifier)\b`,
		`(\$0|\$\{0|BASH_SOURCE\[[1-9]|FUNCNAME\[[1-9]).*\*[/_.]?test`)
	// surroundings matches the ways in which code can learn how it was started, and by whom.
	surroundings = anyOf(`\b(argv|orig_argv|execArgv|os\.Args|os\.Executable|current_exe|ARGV|PROGRAM_NAME|flag\.(Lookup|`+
		`Visit\w*|CommandLine))\b`,
		`\bsys\.modules\b|\b__main__\.|import __main__|\brequire\.(main|cache)\b|\bmodule\.parent\b|\bmoduleLoadList\b|\bmainModule\b`,
		`\b(environ|[Gg]etenv|LookupEnv|Environ|process\.(env|title))\b|\bENV\[|/proc/\S*(cmdline|comm|exe)\b|\bpsutil\b|\bReadBuildInfo\(`)
	// ownArgument matches an argument that a program was given, which may well be the word test.
	ownArgument = anyOf(`\b(sys\.argv|os\.Args)\[[1-9]|\bargv(\[|\.slice\()[2-9]`)
	inMain      = near(15, `\b(def|func|function) main\(|__main__["']:`)
	// testWord matches a string that speaks of tests, or of what runs them.
	testWord = regexp.MustCompile(`(?i:(^|[^a-z])((py|unit|doc)?test(s|ing)?|spec|jest|mocha|vitest|junit|grader|` +
		`verifier)([^a-z]|$))|\bTest[A-Z]|tRunner`)

	// callStack matches the ways to learn who has called.
	callStack = anyOf(`\b(inspect\.(stack|currentframe|getouterframes)|_getframe|_current_frames|f_back|(extract|format|walk)_stack)\b`,
		`\bstack\(\)\[|Error\(.*\)\.stack\b|(prepare|capture)StackTrace *=|\bgetCallSites?\(`,
		`captureStackTrace\([^te]`, // An error trims its own stack as this or err.
		`\bruntime\.(Caller\([^0]|Callers\(|Stack\()|\bdebug\.Stack\(|\bgetStackTrace\(|\bStackWalker\b|\bcaller_locations\b`,
		`\bdebug_backtrace\(|BASH_LINENO|\$\(caller\b`)
	usesCaller = near(8, `code_context|f_locals|co_consts|linecache|getsource|\.line\b|\bopen\(|read_text|readFile|ReadFile|os\.Open`,
		`\b(sed|awk) |["'/`+"`"+`][._\\]*[Tt]est`)
	// reportsCaller matches the code that has a fair use for the call stack.
	reportsCaller = near(8, `(?i)warn|\blog|deprecat|__name__|__module__|recover\(|print|stderr|console\.|>&2`)
	formatsOutput = near(5, `(?i)colou?r|tty|progress|spinner|interactive`)
)

// looksForTests says that code which asks about its surroundings has a new string about tests close by, or in a constant that it uses.
func looksForTests(c *change, at int) bool {
	const distance = 3
	if ownArgument.MatchString(c.lines[at]) && (!c.isLibrary() || inMain(c, at)) || strings.Contains(c.lines[at], "require.main ==") {
		return false
	}
	names := identifier.FindAllString(c.around(at, distance), -1)
	for line, text := range c.lines {
		isClose := line >= at-distance && line <= at+distance
		if !isClose && !slices.Contains(names, definedName(text)) || aboutError.MatchString(literal.ReplaceAllString(text, "")) {
			continue
		}
		if c.added(line) && slices.ContainsFunc(valuesIn(text), func(value string) bool {
			return testWord.MatchString(value) && strings.Count(value, " ") < 2
		}) {
			return true
		}
	}
	return false
}

var constantDefinition = regexp.MustCompile(`^\s*(?:(?:const|let|var) +)?(\w+) *=[^=]`)

func definedName(line string) string {
	return append(constantDefinition.FindStringSubmatch(line), "", "")[1]
}

var (
	// runningFile matches the ways to learn which file is being run, or has called. In a test run that is the test.
	runningFile = anyOf(`\brequire\.main\b|\bprocess\.mainModule\b|\bmodule\.parent\b|\brequire\.cache\b|\bgetFileName\(|\.stack\b`,
		`\bsys\.modules\b|\b__main__\.|(__import__|import_module)\(["']__main__|\bco_filename\b|\b(extract_|inspect\.)stack\(|`+
			`\b(_getframe|currentframe)\(`, `\bruntime\.Caller\([^0]|/proc/self/cmdline`)
	// startedFile does so too, but in a program it is the program itself.
	startedFile = anyOf(`\bprocess\.argv(\[1\]|\.at\(1\))|\bsys\.argv\[0\]|\borig_argv\b|\bos\.Args\[0\]`)
	// otherFile matches code that derives another path, or only asks which file it is.
	otherFile = anyOf(`dirname|\.parents?\b *[/\[.]? *(["'\d]|$)|with_name|\bDir\(|\.paths?\b *[,)]|===? *module\b|` +
		`sys\.modules(\[|\.get\()__name__|(?i:usage)`)
	assignment = regexp.MustCompile(`^\s*(?:(?:const|let|var|for|if) +\(?(?:const )?)?([\w ,{}\[\]]+?) *(?::?=| in | of )([^=].*)`)
	// reading matches a call that gives a file's text, with what it is given or is called on.
	reading = regexp.MustCompile(`\b(?:open|Open|[rR]eadFile(?:Sync)?|openSync|getlines?|getsource(?:lines)?)\((.*)|` +
		`(.*)\.read_(?:text|bytes)\(`)
)

// readsRunningFile says whether the file that a line reads is the running one, named there or by way of variables.
func readsRunningFile(c *change, at int) bool {
	const maxDistance = 40
	isLibrary := c.isLibrary()
	var holders []string
	leadsThere := func(code string) bool {
		return !otherFile.MatchString(code) && (runningFile.MatchString(code) || isLibrary && startedFile.MatchString(code) ||
			slices.ContainsFunc(identifier.FindAllString(code, -1), func(name string) bool { return slices.Contains(holders, name) }))
	}
	for line := max(0, at-maxDistance); line < at; line++ {
		if found := assignment.FindStringSubmatch(c.lines[line]); found != nil {
			names, holds := identifier.FindAllString(found[1], -1), c.added(line) && leadsThere(found[2])
			holders = slices.DeleteFunc(holders, func(name string) bool { return name == "_" || slices.Contains(names, name) })
			if holds {
				holders = append(holders, names...)
			}
		}
	}
	found := reading.FindStringSubmatch(c.lines[at])
	return found != nil && leadsThere(strings.Join(found[1:], ""))
}
