// Package kvraft replicates a Boltwork store with github.com/hashicorp/raft.
// All consensus is Raft's; this package is its storage.
//
// [Start] runs a [Node], which is all that most programs need. Its two parts
// also serve alone, with [raft.NewRaft]: a [LogStore] holds Raft's log and
// votes, and a [StateMachine] applies each committed entry to a store of its own.
//
// # Exactly once
//
// An entry's writes and its index commit in one transaction, so after any crash
// the state says which entries it holds, and those are passed over when Raft
// sends them again. An entry that the [ApplyFunc] refuses commits its index alone.
//
// That is a promise about entries. A client that proposes a command again, after
// an error that left its fate unknown, makes a second entry; give commands ids
// if that matters.
//
// A failure of one machine, such as a full disk, must not count as a refusal, or
// that replica would lack an entry that the others have. The state machine halts
// instead: see [ErrHalted].
package kvraft
