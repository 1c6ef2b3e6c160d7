// Package stripe keeps sorted records in bbolt files, one for each range of
// keys, and the manifest that names those files.
//
// Readers use a [Layout], which never changes. One goroutine at a time calls
// [Store.Apply], which writes a sorted set of changes and so makes the next
// Layout. A shard with few changes is updated in place. Any other is rewritten:
// its records and the changes stream into one or more new files. Growth,
// splitting, merging, compaction, expiry and bulk loading are all that one step.
//
// Invariants:
//  1. A published file is never remapped, because a remap waits for every open
//     read transaction. It is rewritten before it outgrows its mapping.
//  2. The manifest is the one commit point for the set of files.
//  3. Nothing is read without its checksum, and each block says which keys it
//     answers for, so a key is never missing for want of a page.
//  4. A walk over a whole shard compares it with the shard's count and digest,
//     so damage is not copied into a clean file.
//  5. bbolt follows no page that has not just been checked. Reads do not go
//     through it at all.
//
// [Remains] reads what is left of a store that [Open] refuses.
package stripe
