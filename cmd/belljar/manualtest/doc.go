// Package manualtest tests the manual. It follows the README, the tutorial and each guide as a reader would, with the built
// belljar in an empty folder, and it checks every link.
//
// The line that opens a code block says what the test does with the block:
//
//	```console            runs each line that starts with "$ ", and compares its output with the lines below it
//	```yaml save=FILE     writes the block to the file
//	```diff edit=FILE     replaces the lines marked "-" by those marked "+"; unmarked lines say where
//	```yaml from=FILE     requires that the file has these lines in this order, but for comments
//	```sh untested        does nothing
//
// A command must exit with 0, unless the next one is `echo $?`. Its output must be the one that is shown, except for this:
//
//   - Empty lines and the number of spaces between words do not matter, and any duration stands for any other.
//   - A line of only "…" stands for any number of lines, and "…" within a line for any text.
//   - Eight hex digits and "…" stand for a whole SHA-256. It must be the same one throughout the page, and later commands get it.
//
// No page reaches a provider: where a saved or edited protocol names one, the test adds the address of a stand-in on loopback.
package manualtest
