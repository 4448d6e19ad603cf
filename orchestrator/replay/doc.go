// Package replay runs a trial again with the recorded responses in place of the model, and compares the result with the record.
//
// Only what the client adds to a result is ignored: its names for the files in which it keeps long output, its count of
// tokens left, and its chunk ids, session ids and wall times. Where the model went on to cite such an id, the replay cites the new
// one. A trial that was interrupted, errored or capped by its wall time is compared only as far as its record goes, and a file that was
// too large to keep only by its size.
package replay
