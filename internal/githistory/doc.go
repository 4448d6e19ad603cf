// Package githistory cuts a Git repository down to its HEAD and what came before, so that a subject cannot look up a later fix.
// It runs the host's git on a scratch copy that has none of the repository's settings or hooks, since others may have written those.
//
// Other refs, stashes, reflogs, packs and loose objects go, and staged changes become unstaged. A repository with nothing to prune
// keeps its bytes. One is refused if it borrows or lacks objects, uses a reftable, has a linked work tree beside it, or is in the
// middle of a merge or rebase. So is a second repository, such as a bare mirror, that holds commits after the first one's HEAD. Those
// are compared only within one folder or one image, and archives and Git bundles are not opened.
package githistory
