// Package ledger keeps what has been spent from a budget, outside any run.
//
// A ledger is a hash-chained journal that several processes append to under one lock. The worst-case
// cost of a request is reserved in it before the request is sent, and counts until it is settled.
// It guards against accidents, not against its owner.
//
// # The stored format
//
// The file is ledgers/NAME/ledger.jsonl under $BELLJAR_HOME/state, or else under $XDG_STATE_HOME/belljar. Package internal/journal
// gives the frame of its lines. A torn last line is dropped. Other damage is refused, and so is a ledger with fewer records than the
// file named length beside it says. Each entry has a type and a time, and these further fields:
//
//   - opened has the version (1), the budget's id and its limit.
//   - declared has a limit that a protocol stated. A lower one binds that protocol's runs until the next raise.
//   - raised has a new total as its limit, and a reason.
//   - reserved has a claim (run, trial, attempt, exchange and usd) and a holder, which is a file that the process locks while it lives.
//   - settled has the reservation's seq as of, an outcome (charged, released, unsent or uncertain), usd and a reason.
//   - reviewed has a reason.
//   - set-aside has a share's id and amount, and its bundle's lock.
//   - share-settled has the share's id, a node, all that this node has spent as amount, and the part of that which is uncertain. It is
//     open if the rest stays set aside.
package ledger
