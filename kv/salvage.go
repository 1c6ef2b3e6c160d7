package kv

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/internal/memtable"
	"github.com/boltwork/boltwork/stripe"
	"github.com/boltwork/boltwork/wal"
)

// A SalvageReport says what [Salvage] copied, and what it could not.
type SalvageReport struct {
	// Records is how many the new store holds.
	Records int64
	// Lost lists the ranges that the shards could not vouch for, by their starts.
	Lost []LostRange
	// LostCommits lists what is missing from the log. Those commits may have
	// written any key. The readable ones after them have been applied all the same.
	LostCommits []LostCommits
	// Manifest says why the manifest was of no use, or is empty. Without one, a
	// shard that was replaced by an older copy or a log that is missing goes
	// unnoticed, and sequences may give out ids again: see [DB.AdvanceID].
	Manifest string
}

// Complete reports whether the new store is known to hold all that the old one did.
func (r SalvageReport) Complete() bool {
	return len(r.Lost) == 0 && len(r.LostCommits) == 0 && r.Manifest == ""
}

// A LostRange is a range in which keys may be missing from a salvaged store.
type LostRange struct {
	Range Range
	// Doubtful says that records were copied here which may be out of date.
	Doubtful bool
	Reason   string
}

func (l LostRange) String() string {
	if l.Doubtful {
		return fmt.Sprintf("keys %s may be out of date: %s", l.Range, l.Reason)
	}
	return fmt.Sprintf("keys %s are lost: %s", l.Range, l.Reason)
}

// LostCommits is a run of commits that could not be read.
type LostCommits struct {
	First  uint64
	Last   uint64 // 0 if the end of the log is lost, which may have held any number or none
	Reason string
}

func (l LostCommits) String() string {
	if l.Last == 0 {
		return fmt.Sprintf("any commits from %d on are lost: %s", l.First, l.Reason)
	}
	return fmt.Sprintf("commits %d to %d are lost: %s", l.First, l.Last, l.Reason)
}

// Salvage copies all that can be read of the store in from, however damaged, into
// a new store in to, with expiry times and sequences. It never changes from, which
// must not be open for writing. As for [Restore], to must hold no keys.
//
// Loss is not an error: the report lists it. After an error no key has been copied.
func Salvage(ctx context.Context, from, to string) (SalvageReport, error) {
	if ctx == nil {
		return SalvageReport{}, errNilContext
	}
	if from == "" || to == "" {
		return SalvageReport{}, fmt.Errorf("%w: a directory's name is empty", ErrInvalid)
	}
	remains, err := stripe.OpenRemains(from)
	if err != nil {
		return SalvageReport{}, err
	}
	defer remains.Close()
	if err := requireOutside(from, to); err != nil {
		return SalvageReport{}, err
	}
	s := &salvager{ctx: ctx, dir: from, remains: remains, log: memtable.New(0), sequences: make(map[string]uint64)}
	if err := fillNew(to, s.fill); err != nil {
		return SalvageReport{}, err
	}
	return s.report, nil
}

// requireOutside refuses a path that is dir or lies under it, by any name.
func requireOutside(dir, path string) error {
	outer, err := os.Stat(dir)
	if err != nil {
		return err
	}
	at, err := filepath.Abs(path)
	for last := ""; err == nil && at != last; last, at = at, filepath.Dir(at) {
		if target, err := filepath.EvalSymlinks(at); err == nil {
			at = target
		}
		if info, err := os.Stat(at); err == nil && os.SameFile(info, outer) {
			return fmt.Errorf("%w: the new store, %s, must be outside the damaged one", ErrInvalid, path)
		}
	}
	return err
}

// A salvager lays what is left of the log over what is left of the shards.
type salvager struct {
	ctx       context.Context
	dir       string
	remains   *stripe.Remains
	pieces    []stripe.Piece
	log       *memtable.Table
	gaps      []wal.Gap
	last      uint64 // the last commit read from the log
	sequences map[string]uint64
	report    SalvageReport
}

var errSalvageEnded = errors.New("no more records are wanted")

func (s *salvager) fill(db *DB) error {
	logs, err := wal.IDs(s.dir)
	if err != nil {
		return err
	}
	var ids []stripe.StoreID
	for _, id := range logs {
		ids = append(ids, stripe.StoreID(id))
	}
	if s.pieces, err = s.remains.Survey(s.ctx, ids); err != nil {
		return err
	}
	if bad, ok := errors.AsType[*CorruptError](s.remains.ManifestErr); ok {
		s.report.Manifest = bad.Reason
	}
	if err := s.readLog(); err != nil {
		return err
	}
	for name, floor := range s.sequences {
		if err := db.AdvanceID(s.ctx, name, floor); err != nil {
			return err
		}
	}
	if err := db.Load(s.ctx, s.records); err != nil {
		return err
	}
	slices.SortStableFunc(s.report.Lost, func(a, b LostRange) int { return bytes.Compare(a.Range.Start, b.Range.Start) })
	for _, shard := range db.Stats().Shards {
		s.report.Records += shard.Records
	}
	return nil
}

// readLog gathers the commits that some shard may lack, and reports those missing.
func (s *salvager) readLog() (err error) {
	mark, oldest, newest := s.remains.Mark, uint64(math.MaxUint64), uint64(0)
	for _, p := range s.pieces {
		oldest, newest = min(oldest, p.Through), max(newest, p.Applied)
	}
	maps.Copy(s.sequences, mark.Sequences)
	blind := s.remains.ManifestErr != nil
	from := positionOf(s.remains.ID, mark)
	from.Seq, from.Closed = oldest, from.Closed || blind
	first := uint64(0)
	s.gaps, err = wal.Salvage(s.ctx, s.dir, from, func(seq uint64, record []byte) error {
		if err := batch.Validate(record); err != nil {
			return err
		}
		first, s.last = cmp.Or(first, seq), seq
		s.apply(seq, record, seq > oldest)
		return nil
	})

	end := max(s.last, mark.Seq)
	for _, g := range s.gaps {
		// The shards have what was trimmed from the log. With no manifest to
		// say how much that was, the newest of them does.
		trimmed := mark.Seq
		if blind && (first == 0 || g.First < first) {
			trimmed = newest
		}
		if g.First = max(g.First, trimmed+1); g.Last == 0 || g.First <= g.Last {
			s.report.LostCommits = append(s.report.LostCommits, LostCommits(g))
		}
		if end = max(end, g.Last); g.Last == 0 {
			end = math.MaxUint64
		}
	}
	if newest > end && (!blind || first > 0) {
		s.report.LostCommits = append(s.report.LostCommits, LostCommits{First: end + 1, Reason: fmt.Sprintf(
			"a shard holds commit %d, so the manifest or the log is stale", newest)})
	}
	return err
}

func (s *salvager) apply(seq uint64, writes batch.Reader, needed bool) {
	for op := new(batch.Op); writes.Next(op); {
		if op.Kind == batch.Reserve {
			s.sequences[string(op.Key)] = max(s.sequences[string(op.Key)], uint64(op.Number))
		} else if needed && op.Kind != batch.Loaded {
			s.log.Apply(seq, op)
		}
	}
}

// logReaches reports whether the log has every commit after seq that the shards should.
func (s *salvager) logReaches(seq uint64) bool {
	want := s.remains.Mark.Seq
	return s.last >= want && !slices.ContainsFunc(s.gaps, func(g wal.Gap) bool { return g.First <= want && g.Last > seq })
}

func (s *salvager) records(yield func(Record, error) bool) {
	for _, p := range s.pieces {
		err := s.copyPiece(p, func(key, value []byte, expiry int64) error {
			if !yield(Record{key, value, fromExpiry(expiry)}, nil) {
				return errSalvageEnded
			}
			return nil
		})
		if err != nil {
			if !errors.Is(err, errSalvageEnded) {
				yield(Record{}, err)
			}
			return
		}
	}
}

// copyPiece puts p's records as the log's later commits leave them. An earlier
// commit must not be laid over p: a load may have replaced what it wrote.
func (s *salvager) copyPiece(p stripe.Piece, put func(key, value []byte, expiry int64) error) error {
	if p.Behind && !s.logReaches(p.Through) {
		s.report.Lost = append(s.report.Lost, LostRange{p.Range, true, fmt.Sprintf(
			"their shard is stale: it ends at commit %d, and the log does not make up the rest", p.Through)})
	}
	var e memtable.Entry
	losses, err := s.remains.Read(s.ctx, p, func(r *stripe.Record) error {
		if s.log.Get(r.Key, memtable.Latest, &e) && e.Seq > p.Through {
			return nil
		}
		return put(r.Key, r.Value, r.Expiry)
	})
	for _, loss := range losses {
		s.report.Lost = append(s.report.Lost, LostRange(loss))
	}
	var c memtable.Cursor
	c.Open(s.log, memtable.Latest, false)
	defer c.Close()
	for ok := c.Seek(p.Range); ok && err == nil; ok = c.Next() {
		if !c.Deleted && c.Seq > p.Through {
			err = put(c.Key, c.Value, c.Expiry)
		}
	}
	return err
}
