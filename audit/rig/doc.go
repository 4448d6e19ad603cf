// Package rig rewrites tests so that each of them fails, or passes, whatever the code under test does.
// Work that still earns its score against tests which must fail has forced that score.
//
// It knows the usual ways to define a test in Python, JavaScript and Go. A test that it does not know stays as it is.
package rig
