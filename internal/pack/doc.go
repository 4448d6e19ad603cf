// Package pack makes a JSON document shorter for a model to read, and restores it byte for byte.
//
// A packet is itself JSON. Each value that recurs is stored once and cited by id, and the white
// space is taken out and noted apart. Scalars keep their spelling.
//
// # The format
//
// A source is one JSON value in UTF-8, of up to 256 MiB and 1,000 levels. Its packet is one JSON object with these keys:
//
//   - belljar_pack is the version, 1.
//   - source_sha256 and source_bytes are what the restored document is checked against.
//   - marker is how citations begin. It is the first of @, @a, @b and so on that no string of the source could be taken for.
//   - note tells the model how to read the packet.
//   - values holds each value of 16 bytes or more that recurs, under its citation. A value can cite others.
//   - data is the document. A string value in it that is a key of values stands for that entry.
//   - spacing describes the white space.
//
// A gap is the white space before a token, or after the last one. Each gap is expected to equal the last gap in the same place, and at
// first to be empty. The list spacing holds pairs: how many gaps are as expected, and then the one that is not. A gap's place is made
// of the opening bracket, comma or colon before it, the closing bracket, comma or colon after it, and the depth. The depth is left out
// beside a colon and before a comma.
package pack
