// Package tasks makes tasks from the rows of a CSV or JSONL file, through templates in which {{column}} stands for a cell.
// Its subpackage harbor reads tasks that are folders.
//
// Column names match whatever their letter case, spaces, - and _. In a list, an empty cell gives no item. A row whose cells for files,
// image, solution or a patch are all empty goes without that key. The lock holds nothing of the columns that no key uses.
package tasks
