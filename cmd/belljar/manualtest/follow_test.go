package manualtest

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark/ast"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/belljar/belljar/gateway/gatewaytest"
	"github.com/belljar/belljar/internal/testenv"
	"github.com/belljar/belljar/protocol"
)

func TestFollowingThePages(t *testing.T) {
	binary := testenv.Binary(t)
	for _, page := range pages(t, "README.md", "docs/tutorial.md", "docs/guides/*.md") {
		t.Run(strings.TrimSuffix(filepath.Base(page), ".md"), func(t *testing.T) {
			t.Parallel()
			newReader(t, binary).follow(page)
		})
	}
}

// reader does what a page says, in one shell.
type reader struct {
	*testing.T
	shell    *interp.Runner
	printed  *bytes.Buffer
	hashes   hashes
	provider string
}

func newReader(t *testing.T, binary string) *reader {
	provider := gatewaytest.Start(answerTheTutorial)
	t.Cleanup(provider.Close)
	// A page that needs a key must say how to set it.
	env := slices.DeleteFunc(testenv.Environ(t), func(variable string) bool { return strings.Contains(variable, "_API_KEY=") })
	env = append(env, "HOME="+t.TempDir(), "PATH="+filepath.Dir(binary)+string(os.PathListSeparator)+os.Getenv("PATH"))
	printed := &bytes.Buffer{}
	shell, err := interp.New(interp.Dir(t.TempDir()), interp.Env(expand.ListEnviron(env...)), interp.StdIO(nil, printed, printed))
	require.NoError(t, err)
	return &reader{T: t, shell: shell, printed: printed, hashes: hashes{}, provider: provider.URL}
}

// answerTheTutorial stands in for a paid model, which finds the right setting only when it has the candidate's instruction.
func answerTheTutorial(w http.ResponseWriter, r gatewaytest.Request) {
	command, answer := "cat /corpus/defaults.conf", "30 seconds."
	if bytes.Contains(r.Body, []byte("every place that overrides it")) {
		command, answer = "grep -rn timeout /corpus", "5 seconds."
	}
	gatewaytest.Turns(protocol.Turn{Shell: []string{command}}, protocol.Turn{Text: answer})(w, r)
}

func (r *reader) follow(page string) {
	source, nodes := readPage(r.T, page)
	for _, node := range nodes {
		require.NotEqual(r, ast.KindCodeBlock, node.Kind(), "%s has an indented code block: put it between fences", page)
		block, ok := node.(*ast.FencedCodeBlock)
		if !ok {
			continue
		}
		require.NotNil(r, block.Info, "%s has a code block with no label: see this package's doc.go", page)
		label, text := string(block.Info.Value(source)), string(block.Lines().Value(source))
		action, file, _ := strings.Cut(label[strings.LastIndex(label, " ")+1:], "=")
		path := filepath.Join(r.shell.Dir, file)
		switch action {
		case "console":
			r.runCommands(text)
		case "save":
			r.save(path, text)
		case "edit":
			r.edit(path, text)
		case "from":
			r.requireExcerpt(path, text)
		case "untested":
		default:
			r.Fatalf("%s has a code block labelled %q: see this package's doc.go", page, label)
		}
	}
}

func (r *reader) runCommands(text string) {
	steps := strings.Split("\n"+text, "\n$ ")
	require.Empty(r, steps[0], "a console block must start with a command")
	for i := 1; i < len(steps); i++ {
		command, shown, _ := strings.Cut(steps[i], "\n")
		script, err := syntax.NewParser().Parse(strings.NewReader(r.hashes.expand(command)), "")
		require.NoError(r, err)
		r.printed.Reset()
		err = r.shell.Run(r.Context(), script)
		if showsExitCode := i+1 < len(steps) && strings.HasPrefix(steps[i+1], "echo $?"); !showsExitCode {
			require.NoError(r, err, "$ %s\n%s", command, r.printed)
		}
		if !r.hashes.match(shown, r.printed.String()) {
			r.Errorf("$ %s\nThe page shows:\n%s\n\nIt printed:\n%s", command, shown, r.printed)
		}
	}
}

var (
	comment        = regexp.MustCompile(`(?m)(^|\s)# .*$`)
	providerKey    = regexp.MustCompile(`provider: *(\w+)`)
	paidProvider   = regexp.MustCompile(`(?m)^( +)provider: (anthropic|openai)\n( +base_url: .*\n)?`)
	markedDiffLine = regexp.MustCompile(`^[-+ ]`)
)

func (r *reader) read(path string) string {
	text, err := os.ReadFile(path)
	require.NoError(r, err)
	return string(text)
}

func (r *reader) save(path, text string) {
	for _, named := range providerKey.FindAllStringSubmatch(comment.ReplaceAllString(paidProvider.ReplaceAllString(text, ""), ""), -1) {
		require.Equal(r, "scripted", named[1], "the stand-in replaces only anthropic or openai, on a line of its own")
	}
	text = paidProvider.ReplaceAllStringFunc(text, func(lines string) string {
		address := r.provider
		if strings.Contains(lines, "provider: openai") {
			address += "/v1"
		}
		return paidProvider.ReplaceAllString(lines, "${1}provider: $2\n${1}base_url: "+address+"\n")
	})
	require.NoError(r, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(r, os.WriteFile(path, []byte(text), 0o644))
}

// edit applies a diff whose hunks are set apart by empty lines. The file loses its comments, which diffs need not show.
func (r *reader) edit(path, diff string) {
	text := "\n" + withoutComments(r.read(path))
	for hunk := range strings.SplitSeq(diff, "\n\n") {
		var before, after string
		for line := range strings.Lines(withoutComments(hunk)) {
			require.Regexp(r, markedDiffLine, line)
			if line[0] != '+' {
				before += line[1:]
			}
			if line[0] != '-' {
				after += line[1:]
			}
		}
		if before == "" {
			text += after
			continue
		}
		require.Equal(r, 1, strings.Count(text, "\n"+before), "%s must have these lines once:\n%s", path, before)
		text = strings.Replace(text, "\n"+before, "\n"+after, 1)
	}
	r.save(path, text[1:])
}

func (r *reader) requireExcerpt(path, excerpt string) {
	rest := slices.Collect(strings.Lines(withoutComments(r.read(path))))
	for line := range strings.Lines(withoutComments(excerpt)) {
		at := slices.Index(rest, line)
		require.GreaterOrEqual(r, at, 0, "%s lacks this line, or has it earlier: %s", path, line)
		rest = rest[at+1:]
	}
}

// withoutComments also drops empty lines, and spaces at the end of a line.
func withoutComments(text string) string {
	var out strings.Builder
	for line := range strings.Lines(comment.ReplaceAllString(text, "")) {
		if line = strings.TrimRight(line, " \n"); line != "" {
			out.WriteString(line + "\n")
		}
	}
	return out.String()
}
