package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/transform"

	"github.com/belljar/belljar/internal/jsonstream"
	"github.com/belljar/belljar/internal/plain"
)

// JSONFlag adds --json to a command.
func JSONFlag(cmd *cobra.Command) { cmd.Flags().Bool("json", false, "print JSON") }

// WantsJSON reports whether the user gave --json.
func WantsJSON(cmd *cobra.Command) bool {
	given, _ := cmd.Flags().GetBool("json")
	return given
}

// PrintResult writes a command's result to standard output: value with --json, and otherwise the table.
func PrintResult(cmd *cobra.Command, value any, table [][]string) error {
	if WantsJSON(cmd) {
		return PrintJSON(cmd, value)
	}
	return PrintTable(cmd.OutOrStdout(), table)
}

// PrintJSON writes a value to standard output as indented JSON.
// It also escapes the control characters that JSON allows, since they could steer a terminal.
func PrintJSON(cmd *cobra.Command, value any) error {
	safe := transform.NewWriter(cmd.OutOrStdout(), controlEscaper{})
	return errors.Join(jsonstream.Write(safe, value, "  "), safe.Close())
}

// controlEscaper escapes, in JSON, the control characters beyond those that JSON forbids.
type controlEscaper struct{ transform.NopResetter }

func (controlEscaper) Transform(to, from []byte, atEOF bool) (written, read int, err error) {
	for read < len(from) {
		if !atEOF && !utf8.FullRune(from[read:]) {
			return written, read, transform.ErrShortSrc
		}
		if len(to)-written < len(`\u0000`) {
			return written, read, transform.ErrShortDst
		}
		r, size := utf8.DecodeRune(from[read:])
		if r >= unicode.MaxASCII && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			written += copy(to[written:], fmt.Sprintf(`\u%04x`, r))
		} else {
			written += utf8.EncodeRune(to[written:], r)
		}
		read += size
	}
	return written, read, nil
}

// PrintTable writes rows in aligned columns. Control characters in a cell are escaped.
func PrintTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = plain.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// Progress writes one line to standard error.
func Progress(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), plain.Text(fmt.Sprintf(format, args...)))
}

// Abridged lists the first eight names, and counts the rest.
func Abridged(names []string) string {
	const most = 8
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
