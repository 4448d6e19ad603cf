package trial

import (
	"slices"
	"testing"

	"github.com/belljar/belljar/orchestrator/trial/fileset"
	"github.com/belljar/belljar/traces"
)

func pathsOf(files []traces.File) (names []string) {
	for _, file := range files {
		names = append(names, file.Path+":"+file.Kind)
	}
	return names
}

func TestReviewerGetsNothingInTheWayOfItsReview(t *testing.T) {
	workspace := []traces.File{
		{Path: "/work/out", Kind: "dir"}, {Path: "/work/out/result", Kind: "file"}, {Path: "/work/out/review", Kind: "link"},
		{Path: "/work/outside", Kind: "file"},
	}
	got := pathsOf(reviewerFiles(workspace, []string{"/work/out"}, "/work/out/review/review.json"))
	if want := []string{"/work/out:dir", "/work/out/result:file"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestReviewerObeysNothingOfTheSubjectsUnlessItIsNamed(t *testing.T) {
	var workspace []traces.File
	names := []string{".claude/settings.json", ".git/config", "AGENTS.md", "CLAUDE.md", "out/CLAUDE.md", "out/result"}
	for _, name := range fileset.InWorkspace(names...) {
		workspace = append(workspace, traces.File{Path: name, Kind: "file"})
	}
	got := pathsOf(reviewerFiles(workspace, fileset.InWorkspace(".", "AGENTS.md"), "/work/review.json"))
	if want := []string{"/work/AGENTS.md:file", "/work/out/result:file"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
