package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var updateManual = flag.Bool("update", false, "write docs/commands.md again")

const commandsIntroduction = `<!-- Generated from cmd/belljar: see CONTRIBUTING.md. -->
# Commands

This page lists every command, and ` + "`belljar COMMAND --help`" + ` adds details and examples. The [glossary](terms.md) defines the terms.
PROTOCOL is a protocol file, RUN is a run's folder, and TRIAL is a trial's id.
`

// sharedFlags mean the same wherever they occur, so the page lists them once.
var sharedFlags = []string{"json", "verbose", "engine", "runtime", "parallel", "lock", "dry-run"}

// clusterPrefix starts the help of a flag that docs/kubernetes.md explains.
const clusterPrefix = "kubernetes: "

// flagLine gives a flag with the start of its help, up to a semicolon or a parenthesis.
func flagLine(f *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(f)
	usage = regexp.MustCompile(`;| \(`).Split(usage, 2)[0]
	if !slices.Contains([]string{"", "0", "false", "[]", "1/1"}, f.DefValue) && f.Name != "parallel" {
		usage += " (default `" + f.DefValue + "`)"
	}
	if value != strings.ToUpper(value) {
		value = "" // It is only a type, which the help does not refer to.
	}
	return fmt.Sprintf("- `--%s`: %s.\n", strings.TrimSpace(f.Name+" "+value), usage)
}

// commandReference writes docs/commands.md.
type commandReference struct {
	strings.Builder
	t       *testing.T
	shared  map[string]string // the line of each shared flag
	cluster []string
	listed  map[string]string // the first command that has a flag's line
}

func (r *commandReference) add(cmd *cobra.Command) {
	assert.NotEmpty(r.t, cmd.Short, "%s needs a Short", cmd.CommandPath())
	if !cmd.HasSubCommands() || cmd.HasAvailableLocalFlags() {
		usage := strings.TrimPrefix(strings.TrimSuffix(cmd.UseLine(), " [flags]"), "belljar ")
		fmt.Fprintf(r, "\n**`%s`**: %s.\n", usage, cmd.Short)
	}
	var lines []string
	repeated := map[string][]string{} // the names of flags, by the command that lists them
	var others []string
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		assert.NotEmpty(r.t, f.Usage, "--%s of %s needs help", f.Name, cmd.CommandPath())
		name, line := "`--"+f.Name+"`", flagLine(f)
		switch other := r.listed[line]; {
		case f.Hidden || strings.Contains(cmd.Use+" ", " --"+f.Name+" ") && f.Name != "format":
		case strings.HasPrefix(f.Usage, clusterPrefix):
			if !slices.Contains(r.cluster, name) {
				r.cluster = append(r.cluster, name)
			}
		case slices.Contains(sharedFlags, f.Name):
			if r.shared[f.Name] == "" || cmd.Name() == "run" {
				r.shared[f.Name] = line
			}
		case other != "":
			if repeated[other] = append(repeated[other], name); !slices.Contains(others, other) {
				others = append(others, other)
			}
		default:
			r.listed[line], lines = strings.TrimPrefix(cmd.CommandPath(), "belljar "), append(lines, line)
		}
	})
	for _, other := range others {
		lines = append(lines, fmt.Sprintf("- %s: see `%s`.\n", strings.Join(repeated[other], ", "), other))
	}
	r.WriteString(strings.Join(lines, ""))
	for _, sub := range cmd.Commands() {
		r.add(sub)
	}
}

func TestTheManualHasEveryCommand(t *testing.T) {
	root := newRoot()
	r := &commandReference{t: t, shared: map[string]string{}, listed: map[string]string{}}
	r.WriteString(commandsIntroduction)
	for _, group := range root.Groups() {
		fmt.Fprintf(r, "\n## %s\n", strings.TrimSuffix(group.Title, ":"))
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				r.add(cmd)
			}
		}
	}
	r.WriteString("\n## Shared flags\n\nMany commands take these.\n\n")
	r.shared["verbose"] = flagLine(root.Flag("verbose"))
	for _, name := range sharedFlags {
		require.NotEmpty(t, r.shared[name], "no command has --%s", name)
		r.WriteString(r.shared[name])
	}
	fmt.Fprintf(r, "- %s: see [Kubernetes](kubernetes.md).\n", strings.Join(r.cluster, ", "))
	for _, topic := range helpTopics() {
		title, entries, _ := strings.Cut(topic.Long, "\n\n")
		fmt.Fprintf(r, "\n## %s\n\n", title)
		for entry := range strings.SplitSeq(entries, "\n") {
			names, meaning, _ := strings.Cut(entry, "  ")
			fmt.Fprintf(r, "- `%s`: %s\n", strings.ReplaceAll(names, ", ", "`, `"), strings.TrimSpace(meaning))
		}
	}
	const page = "../../docs/commands.md"
	if *updateManual {
		require.NoError(t, os.WriteFile(page, []byte(r.String()), 0o644))
	} else if stored, _ := os.ReadFile(page); string(stored) != r.String() {
		t.Error("docs/commands.md is out of date: run `go test ./cmd/belljar -run TheManual -update`")
	}
}
