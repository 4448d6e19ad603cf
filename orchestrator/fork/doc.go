// Package fork plans a run whose trials go on from a recorded call of another run's trial, and gives them their parent's records.
// Package batch then runs it as any other: see package lineage.
//
// Later calls of the response that holds the fork's call are left out. The trials of the lowest call are repetitions 1 to K, those of
// the next call follow, and so on. Where sub-agents ran side by side, the latest result of each may not be compared with the record,
// because only the first of the parent's later requests is kept.
package fork
