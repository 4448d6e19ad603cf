// Package checkrun follows the subject's code while a check runs it: which of the check's secrets it opens, and whether it
// writes the check's report.
//
// The kernel sees processes, and a test usually shares one with the code that it tests. What such a process does is
// the subject's only on further grounds: its code names the file, or nothing of the check's does.
// A check that passes, and opens its answers more or less often than it does with the solution, runs again with wrong values in them.
// One more read of a held-out test's source is not noticed under Python or under a runner from npm, which read it as often as they like.
package checkrun
