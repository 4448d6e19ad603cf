package manualtest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/belljar/belljar/internal/testenv"
)

// pages gives the files that match the patterns, as paths from the checkout's root.
func pages(t *testing.T, patterns ...string) (found []string) {
	t.Helper()
	for _, pattern := range patterns {
		paths, err := filepath.Glob(filepath.Join(testenv.Root(t), pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			relative, err := filepath.Rel(testenv.Root(t), path)
			require.NoError(t, err)
			found = append(found, relative)
		}
	}
	return found
}

// readPage gives a page's source and all of its nodes, in the order of the text.
func readPage(t *testing.T, page string) (source []byte, nodes []ast.Node) {
	t.Helper()
	source, err := os.ReadFile(filepath.Join(testenv.Root(t), page))
	require.NoError(t, err)
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	require.NoError(t, ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if entering {
			nodes = append(nodes, node)
		}
		return ast.WalkContinue, nil
	}))
	return source, nodes
}
