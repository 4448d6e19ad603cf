package runcmd

import (
	"cmp"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/protocol"
	"github.com/belljar/belljar/traces/format"
)

//go:embed templates
var templateFiles embed.FS

// A template is a folder of templateFiles. In its protocol, NAME and BUDGET stand for the study's name and its budget's id.
type template struct{ name, question string }

// templates lists the studies that init can write. The first is the default.
var templates = []template{
	{"prompt", "Does an added instruction change the answers?"},
	{"skill", "Does a skill or a CLAUDE.md help?"},
	{"compare", "Which model or agent is best?"},
	{"tests", "Does the agent's change to a repository pass my own tests?"},
	{"harbor", "How well does an agent do on Harbor tasks?"},
	{"ci", "Does a change make the agent worse?"},
}

func newInit() *cobra.Command {
	var names []string
	var list strings.Builder
	for _, t := range templates {
		names = append(names, t.name)
		fmt.Fprintf(&list, "\n  %-8s %s", t.name, t.question)
	}
	var chosen string
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a small experiment to start from",
		Long: "Write a small experiment that runs at once on the scripted model, at no cost. It never overwrites a file.\n" +
			"Each template answers one question:\n" + list.String(),
		Example: "  belljar init study --template skill",
		Args:    cli.Arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !slices.Contains(names, chosen) {
				return fmt.Errorf("there is no template %q: choose one of these:%s", chosen, list.String())
			}
			return runInit(cmd, chosen, filepath.Join(append([]string{""}, args...)...))
		},
	}
	cmd.Flags().StringVar(&chosen, "template", names[0], "the `NAME` of the template")
	cli.CompleteFlag(cmd, "template", names)
	cli.JSONFlag(cmd)
	return cmd
}

func runInit(cmd *cobra.Command, template, dir string) error {
	files, err := fs.Sub(templateFiles, "templates/"+template)
	if err != nil {
		return err
	}
	topLevel, err := fs.Glob(files, "*")
	if err != nil {
		return err
	}
	var taken []string
	for _, name := range append([]string{"belljar.lock"}, topLevel...) {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			taken = append(taken, filepath.Join(dir, name))
		}
	}
	if len(taken) > 0 {
		return fmt.Errorf("init overwrites nothing, and there is already %s: name a new folder, as in `belljar init study`",
			strings.Join(taken, ", "))
	}
	written, err := writeTemplate(files, dir)
	if err != nil {
		return fmt.Errorf("%w: name a folder that you can write to", err)
	}
	path := filepath.Join(dir, protocol.FileName)
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, map[string]any{"protocol": path, "files": written})
	}
	next := fmt.Sprintf("Wrote %s and the files that it names.\n\nNext:\n  belljar check %s\n  belljar run %[2]s --out %s\n",
		path, format.Argv([]string{path}), format.Argv([]string{filepath.Join(dir, "run")}))
	if !cmd.Flags().Changed("template") {
		next += "\n`belljar init --help` lists templates for other studies.\n"
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), plain.Text(next))
	return err
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// writeTemplate names the study after its folder, gives it a budget of its own, and returns the paths that it wrote.
func writeTemplate(files fs.FS, dir string) (written []string, err error) {
	full, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	name := notInName.ReplaceAllString(strings.ToLower(filepath.Base(full)), "-")
	name = cmp.Or(strings.Trim(name[:min(len(name), 40)], "-"), "study")
	fill := strings.NewReplacer("NAME", `"`+name+`"`, "BUDGET", name+"-"+strings.ToLower(rand.Text()[:12]))
	err = fs.WalkDir(files, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, file)
		if err != nil {
			return err
		}
		text, path := string(content), filepath.Join(dir, file)
		if file == protocol.FileName {
			text = fill.Replace(text)
		}
		written = append(written, path)
		return writeNewFile(path, text)
	})
	return written, err
}

func writeNewFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
