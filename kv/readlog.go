package kv

import (
	"errors"
	"iter"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/stripe"
	"github.com/boltwork/boltwork/wal"
)

// A LogEntry is a commit as the log holds it, with what a watch does not report.
type LogEntry struct {
	Commit
	// Reserved has, for each sequence that the commit advances, the greatest id
	// that it may then give out.
	Reserved map[string]uint64
	// Loaded is the span that a [DB.Load] has written directly to the shards, or nil.
	Loaded *Range
}

var errReadLogEnded = errors.New("no more commits are wanted")

// ReadLog yields the commits that opening the store in dir would replay: none, if
// it was closed. It reads no shard and changes nothing. The store must not be open
// for writing. An error, such as damage to the log, is the last thing yielded.
func ReadLog(dir string) iter.Seq2[LogEntry, error] {
	return func(yield func(LogEntry, error) bool) {
		remains, err := stripe.OpenRemains(dir)
		if err != nil {
			yield(LogEntry{}, err)
			return
		}
		defer remains.Close()
		wanted := true
		if err = remains.ManifestErr; err == nil {
			_, err = wal.Replay(dir, positionOf(remains.ID, remains.Mark), func(seq uint64, record []byte) error {
				if err := batch.Validate(record); err != nil {
					return err
				}
				if wanted = yield(logEntryOf(seq, copyOf(record)), nil); !wanted {
					return errReadLogEnded
				}
				return nil
			})
		}
		if err != nil && wanted {
			yield(LogEntry{}, err)
		}
	}
}

func positionOf(id stripe.StoreID, mark stripe.Mark) wal.Position {
	return wal.Position{ID: wal.ID(id), Segment: mark.LogSegment, Seq: mark.Seq, Closed: mark.LogClosed}
}

func logEntryOf(seq uint64, writes batch.Reader) LogEntry {
	e := LogEntry{Commit: Commit{Seq: seq}}
	for op := new(batch.Op); writes.Next(op); {
		switch op.Kind {
		case batch.Put:
			e.Changes = append(e.Changes, Change{Kind: KeyPut, Record: Record{op.Key, op.Value, fromExpiry(op.Number)}})
		case batch.Delete:
			e.Changes = append(e.Changes, Change{Kind: KeyDeleted, Record: Record{Key: op.Key}})
		case batch.DeleteRange:
			e.Changes = append(e.Changes, Change{Kind: RangeDeleted, Range: op.Range()})
		case batch.Reserve:
			if e.Reserved == nil {
				e.Reserved = make(map[string]uint64)
			}
			e.Reserved[string(op.Key)] = uint64(op.Number)
		case batch.Loaded:
			e.Loaded = new(op.Range())
		}
	}
	return e
}
