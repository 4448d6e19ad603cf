// Package blobs keeps bytes by their SHA-256 in append-only pack files. A blob is stored as it is,
// compressed, as a change to an earlier blob, or as a list of pieces.
//
// # The format of a pack
//
// A pack is a sequence of frames, and is closed at 48 MiB. Integers are unsigned and big-endian. A frame has these fields:
//
//	1 byte    the kind: R, Z, D or L
//	32 bytes  the blob's SHA-256
//	8 bytes   the blob's length
//	4 bytes   the payload's length, at most 32 MiB
//	the payload
//
// The kind says what the payload is:
//
//   - R is the blob itself.
//   - Z is the blob, compressed by Zstandard. The Zstandard frame need not state its size.
//   - D is the 32-byte hash of a base blob, followed by instructions that are compressed by Zstandard. A chain of bases is at most 255
//     deep.
//   - L is the 32-byte hashes of the blob's pieces, in order. No piece or base is itself an L.
//
// Each instruction has a count, that many literal bytes, a length and an offset. The three numbers are unsigned LEB128. To apply it,
// append the literal bytes, and then length bytes of the base from that offset. A request is stored as a D on an earlier one, so a
// conversation takes about the room of its last request.
//
// Read the packs in order, each up to the first frame that is cut short or has another kind, which a crash can leave. If a hash has two
// frames, the later one counts.
package blobs
