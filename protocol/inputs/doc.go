// Package inputs reads and hashes the texts and folders that a protocol names, from the disk or from a Git commit.
// It also chooses the files of a corpus and of a Dockerfile's context, and compares what it read with a reviewed commit.
//
// A folder's hash is that of its manifest: the line {"belljar_tree":1}, and then one JSON line for each file, link and empty folder,
// sorted by path. A name that is not UTF-8 is escaped as package internal/filename says.
//
// A revision's bytes come from its committed blobs, so no filter or export-ignore applies. They are copied once into the cache, under
// inputs-1, which can be deleted between runs.
package inputs
