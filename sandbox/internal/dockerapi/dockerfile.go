package dockerapi

import (
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// FirstHeredoc gives the line of a Dockerfile's first here-document, or 0. An older engine would read such an
// instruction as a command with no input, and build without an error.
func FirstHeredoc(dockerfile string) int {
	parsed, err := parser.Parse(strings.NewReader(dockerfile))
	if err != nil {
		return 0 // The engine names the fault.
	}
	for _, instruction := range parsed.AST.Children {
		if len(instruction.Heredocs) > 0 {
			return instruction.StartLine
		}
	}
	return 0
}
