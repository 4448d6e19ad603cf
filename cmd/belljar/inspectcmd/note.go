package inspectcmd

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/belljar/belljar/cmd/belljar/cli"
	"github.com/belljar/belljar/internal/plain"
	"github.com/belljar/belljar/traces"
)

const maxNote = 64 << 10

type noteOptions struct {
	kind, by, trial string
}

// listedNote is a note as `note --json` prints it.
type listedNote struct {
	Time  time.Time `json:"time"`
	Trial string    `json:"trial,omitempty"`
	traces.Note
}

func newNote() *cobra.Command {
	var options noteOptions
	cmd := &cobra.Command{
		Use:   "note RUN [TEXT]",
		Short: "Add a permanent note that every report shows",
		Long: "A note records a deviation, an early unblinding or anything else that a reader should know.\n" +
			"It can never be edited or removed. A TEXT of - is read from standard input. Without TEXT, the notes are listed.",
		Example: "  belljar note run \"One scorer saw the arms before marking.\" --kind unblinding\n  belljar note run",
		Args:    cli.Arguments(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				return listNotes(cmd, args[0], options)
			}
			return addNote(cmd, args[0], strings.Join(args[1:], " "), options)
		},
	}
	cmd.Flags().StringVar(&options.kind, "kind", "", "what sort of note it is, such as deviation")
	cmd.Flags().StringVar(&options.by, "by", "", "who wrote it")
	cmd.Flags().StringVar(&options.trial, "trial", "", "the trial that it is about")
	cli.JSONFlag(cmd)
	return cmd
}

func addNote(cmd *cobra.Command, dir, text string, options noteOptions) error {
	if text == "-" {
		saved, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), 4*maxNote))
		if err == nil {
			saved, err = plain.Decode(saved)
		}
		if err != nil {
			return fmt.Errorf("reading the note: %w", err)
		}
		text = string(saved)
	}
	text = strings.TrimSpace(text)
	switch {
	case text == "":
		return errors.New("the note is empty: say what happened")
	case len(text) > maxNote:
		return errors.New("a note can have 64 KiB at most: shorten it")
	case !utf8.ValidString(text):
		return errors.New("the note is not UTF-8: save it as UTF-8, or as UTF-16 with a byte order mark")
	}
	w, err := traces.Reopen(dir)
	if err != nil {
		return err
	}
	if options.trial != "" {
		_, err = w.Run().Planned(options.trial)
	}
	if err == nil {
		err = w.Append(traces.Scope{Trial: options.trial}, traces.Note{Kind: options.kind, Text: text, By: options.by})
	}
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, map[string]string{"head": w.Run().Head()})
	}
	cli.Progress(cmd, "Noted. The run's head is now %s.", w.Run().Head())
	return nil
}

func listNotes(cmd *cobra.Command, dir string, options noteOptions) error {
	if options.kind != "" || options.by != "" {
		return errors.New("the note has no text: give it after RUN")
	}
	run, err := traces.Open(dir)
	if err != nil {
		return err
	}
	defer run.Close()
	records, err := traces.All[traces.Note](run, traces.Scope{Trial: options.trial})
	if err != nil {
		return err
	}
	notes := []listedNote{}
	rows := [][]string{{"TIME", "KIND", "TRIAL", "BY", "NOTE"}}
	for _, record := range records {
		note := record.Payload
		notes = append(notes, listedNote{Time: record.Time, Trial: record.Trial, Note: note})
		rows = append(rows, []string{record.Time.Format(time.RFC3339), note.Kind, record.Trial, note.By, note.Text})
	}
	if cli.WantsJSON(cmd) {
		return cli.PrintJSON(cmd, notes)
	}
	if len(notes) == 0 {
		cli.Progress(cmd, "There are no notes. `belljar note %s TEXT` adds one.", dir)
		return nil
	}
	return cli.PrintTable(cmd.OutOrStdout(), rows)
}
