// Package memory tests that the commands which read a trace do not hold its texts, whatever its shape.
package memory
