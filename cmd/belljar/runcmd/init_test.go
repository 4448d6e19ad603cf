package runcmd

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

// The guides run each template on an engine: see package manualtest.

func execute(command *cobra.Command, args ...string) (string, error) {
	var out strings.Builder
	command.SetOut(&out)
	command.SetErr(&out)
	command.SetArgs(args)
	err := command.Execute()
	return out.String(), err
}

func readProtocol(t *testing.T, dir string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "belljar.yaml"))
	require.NoError(t, err)
	return string(text)
}

func TestEachTemplatePassesCheckAsWrittenAndWhenMadePaid(t *testing.T) {
	t.Setenv("BELLJAR_HOME", t.TempDir())
	folders, err := fs.ReadDir(templateFiles, "templates")
	require.NoError(t, err)
	require.Len(t, templates, len(folders))
	for _, template := range templates {
		t.Run(template.name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "belljar.yaml")
			_, err := execute(newInit(), dir, "--template", template.name)
			require.NoError(t, err)
			free, err := execute(newCheck(), path)
			require.NoError(t, err)
			require.Contains(t, free, "no trial talks to a paid model")
			require.NotContains(t, free, "Warnings")

			// These are the changes that the template's comments ask for.
			text := regexp.MustCompile(`provider: scripted +# paid: (\w+)`).ReplaceAllString(readProtocol(t, dir), "provider: $1")
			text = strings.ReplaceAll(text, "provider: scripted", "provider: anthropic")
			text = regexp.MustCompile(` +script: script.yaml\n`).ReplaceAllString(text, "")
			require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
			paid, err := execute(newCheck(), path)
			require.NoError(t, err)
			require.Regexp(t, `Worst-case cost\n  [1-9][0-9.]* USD`, paid)
			require.NotContains(t, paid, "Warnings")
		})
	}
}

func TestAWrongTemplateGetsTheList(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "study")
	_, err := execute(newInit(), dir, "--template", "../templates")
	require.Error(t, err)
	require.NoDirExists(t, dir)
	for _, template := range templates {
		require.Regexp(t, `\n  `+template.name+` +[A-Z].*\?`, err.Error())
	}
}

func TestEachStudyHasItsFoldersNameAndABudgetOfItsOwn(t *testing.T) {
	var protocols []string
	for range 2 {
		t.Chdir(t.TempDir())
		out, err := execute(newInit(), "My Study")
		require.NoError(t, err)
		require.Contains(t, out, "belljar run 'My Study/belljar.yaml' --out 'My Study/run'")
		protocols = append(protocols, readProtocol(t, "My Study"))
	}
	require.Regexp(t, `(?s)name: "my-study".*id: my-study-[a-z0-9]{12},`, protocols[0])
	require.NotEqual(t, protocols[0], protocols[1])
}

func TestOneFileInTheWayStopsInitBeforeItWrites(t *testing.T) {
	for _, name := range []string{"script.yaml", "corpus", "belljar.lock"} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("mine"), 0o644))
		_, err := execute(newInit(), dir)
		require.ErrorContains(t, err, "overwrites nothing, and there is already "+filepath.Join(dir, name))
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Len(t, entries, 1)
	}
}
