// Package spill keeps the long texts of a large value in a temporary file, so that memory does not grow with them.
//
// A Text or a JSON is used like a string, wherever it is kept. The file has no name, so only this process can read it,
// and it ends when the last of its texts is garbage.
package spill
