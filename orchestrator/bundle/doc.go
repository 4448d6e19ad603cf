// Package bundle writes all that an offline node needs for some trials, runs them there, and merges the runs that come back.
// "Home" is the machine that makes the bundles. It keeps the private inputs and the ledger of the budget.
//
// Home keeps the private inputs under private/ in its state folder. Where a node judged a trial without them, the merge keeps the
// node's verdict and any audit or override as provisional.* records, and judges the trial again. Trials that no shard ran stay pending,
// and the merged run can be merged with their shard later.
package bundle
