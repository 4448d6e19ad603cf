package manualtest

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark/ast"

	"github.com/belljar/belljar/internal/testenv"
)

var (
	linkTarget  = regexp.MustCompile(`\]\([^)]*\)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// anchors names a page's headings as GitHub does.
func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	source, nodes := readPage(t, page)
	for _, node := range nodes {
		if heading, ok := node.(*ast.Heading); ok {
			title := strings.ToLower(linkTarget.ReplaceAllString(string(heading.Lines().Value(source)), ""))
			first := strings.ReplaceAll(notInAnchor.ReplaceAllString(title, ""), " ", "-")
			name := first
			for n := 1; slices.Contains(names, name); n++ {
				name = first + "-" + strconv.Itoa(n)
			}
			names = append(names, name)
		}
	}
	return names
}

// relativeLinks gives the files that a page links to, as paths from the checkout's root, each with its anchor.
func relativeLinks(t *testing.T, page string) (links []*url.URL) {
	t.Helper()
	_, nodes := readPage(t, page)
	for _, node := range nodes {
		var destination []byte
		switch node := node.(type) {
		case *ast.Link:
			destination = node.Destination
		case *ast.Image:
			destination = node.Destination
		default:
			continue
		}
		link, err := url.Parse(string(destination))
		require.NoError(t, err, page)
		if link.IsAbs() {
			continue
		}
		if link.Path == "" {
			link.Path = page
		} else {
			link.Path = filepath.Join(filepath.Dir(page), link.Path)
		}
		links = append(links, link)
	}
	return links
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages(t, "*.md", "docs/*.md", "docs/guides/*.md", "testdata/README.md") {
		for _, link := range relativeLinks(t, page) {
			if _, err := os.Stat(filepath.Join(testenv.Root(t), link.Path)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, link.Path)
			} else if link.Fragment != "" && !slices.Contains(anchors(t, link.Path), link.Fragment) {
				t.Errorf("%s links to %s, and that page has no such heading", page, link)
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	links := relativeLinks(t, "README.md")
	for _, page := range pages(t, "docs/*.md", "docs/guides/*.md") {
		if !slices.ContainsFunc(links, func(link *url.URL) bool { return link.Path == page }) {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}
