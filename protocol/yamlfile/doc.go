// Package yamlfile reads a YAML file into structs strictly, and reports every fault with its line, its key and a remedy.
//
// A field's key is its json tag. Further tags say what it may hold: enum, min (by default 0), max and default.
// The tag named key lists any of these words:
//
//	required  the file must give it
//	regexp    it is a regular expression
//	one       a lone item stands for a list
//	commas    a lone item may hold commas, which are otherwise taken for a list without its brackets
//	none      the word none leaves it unset
//	locked    only a lock has it, so the file cannot give it
//	aside     a misplaced key is rarely meant for it or for a key within it, if that name occurs elsewhere too
//	private, built, single  see Place
//
// The tag named guess lists what people write when they mean this key, so that a fault can name the right one.
// A guess such as gate.timeout holds only within a section of that name. The guesses of a map are keys that belong in it.
//
// The first paragraph of a field's comment describes the key to users, in docs/keys.md and in the JSON Schema. It is a full sentence
// that starts with the field's name, or with those of several fields ("Read and Write list…"), and may end in "Default: VALUE."
// Further paragraphs, and a comment at the end of the line, are for those who read the code.
package yamlfile
