// Package wal is a segmented, checksummed log of opaque records, with group
// commit.
//
// [Log.Append] numbers a record and buffers it. [Log.Wait] returns once it is
// durable: the first to wait for a group writes and syncs it for everyone, so
// there is no timer and no goroutine, and a lone writer pays for one sync.
// [Open] replays what an earlier Log left, drops a torn tail and reports damage
// to anything that had been synced. [Log.Trim] frees what is no longer needed.
//
// The log's owner remembers a [Position], where replay is to begin.
package wal
