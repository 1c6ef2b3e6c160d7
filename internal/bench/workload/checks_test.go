package workload_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/bench/engine/enginetest"
	"github.com/boltwork/boltwork/internal/bench/workload"
)

type (
	faults  = enginetest.Faults
	records = []enginetest.Record
)

// play runs a job without a clock: two clients take turns for a fixed number of
// steps, and the store is reopened for the audit.
func play(t *testing.T, w workload.Workload, p workload.Params, f faults) error {
	p.Clients = 2
	p = w.Resolve(p)
	job, cfg := w.Plan(p), engine.Config{Dir: t.TempDir()}
	open := func() engine.Store {
		store, err := enginetest.Faulty("faulty", engine.TxPeer, f).Open(cfg)
		require.NoError(t, err)
		return store
	}
	store := open()
	if job.Preload != nil {
		require.NoError(t, store.Load(t.Context(), job.Preload.Sorted()))
	}
	client := func(id int) *workload.Client { return workload.NewClient(id, store.Client(), p) }
	if job.Writer != nil {
		require.NoError(t, job.Writer.Prime(t.Context(), client(2)))
	}
	steps := []workload.Step{job.Step(client(0)), job.Step(client(1))}
	for i := range 500 {
		if _, err := steps[i%2](); errors.Is(err, workload.ErrFinished) {
			break
		} else if err != nil {
			return err
		}
	}
	require.NoError(t, store.Close())
	if job.Audit == nil {
		return nil
	}
	return job.Audit(open().Client())
}

func named(t *testing.T, name string) workload.Workload {
	i := slices.IndexFunc(workload.All, func(w workload.Workload) bool { return w.Name == name })
	require.GreaterOrEqual(t, i, 0, name)
	return workload.All[i]
}

func TestRightEnginePassesAtAnyShape(t *testing.T) {
	for _, shape := range []workload.Shape{
		{Keys: 2, KeySize: 8, ValueSize: 0},
		{Keys: 64, KeySize: 9, KeyPrefix: 1, ValueSize: 5},
		{Keys: 65, KeySize: 500, KeyPrefix: 400, ValueSize: 8},
	} {
		p := enginetest.Plan(t).Params
		p.Keys, p.KeySize, p.KeyPrefix, p.ValueSize = shape.Keys, shape.KeySize, shape.KeyPrefix, shape.ValueSize
		for _, w := range workload.All {
			assert.NoError(t, play(t, w, p, faults{}), "%s %+v", w.Name, shape)
		}
	}
}

func none(records) records { return nil }

func dropFirst(r records) records { return r[min(1, len(r)):] }

func dropLast(r records) records { return r[:max(0, len(r)-1)] }

func repeatFirst(r records) records { return append(slices.Clone(r[:min(1, len(r))]), r...) }

func swapFirst(r records) records {
	if len(r) > 1 {
		r[0], r[1] = r[1], r[0]
	}
	return r
}

// change edits a copy of the first record.
func change(edit func(*enginetest.Record)) func(records) records {
	return func(r records) records {
		if len(r) > 0 {
			r[0] = enginetest.Record{Key: bytes.Clone(r[0].Key), Value: bytes.Clone(r[0].Value)}
			edit(&r[0])
		}
		return r
	}
}

var (
	otherValue = change(func(r *enginetest.Record) { r.Value[0]++ })
	shortValue = change(func(r *enginetest.Record) { r.Value = r.Value[1:] })
	damage     = change(func(r *enginetest.Record) { r.Value[len(r.Value)-1]++ })
	damageKey  = change(func(r *enginetest.Record) { r.Key[len(r.Key)-1]++ })
)

// once applies a fault to the nth call alone.
func once(n int, fault func(records) records) func(records) records {
	return func(r records) records {
		if n--; n == 0 {
			return fault(r)
		}
		return r
	}
}

// remember answers with the first value that it saw for each key.
func remember() func(records) records {
	seen := map[string]records{}
	return func(r records) records {
		if _, ok := seen[string(r[0].Key)]; !ok {
			seen[string(r[0].Key)] = r
		}
		return seen[string(r[0].Key)]
	}
}

func TestEveryCheckCanFail(t *testing.T) {
	const (
		readers  = "get get-append get-skewed get-writing ycsb-a ycsb-b ycsb-c ycsb-d ycsb-f transfer transfer-hot"
		scanners = "scan scan-nocopy scan-reverse scan-writing ycsb-e"
		fillers  = "fill fill-ascending load"
		audited  = "put transfer transfer-hot booking get-writing scan-writing ycsb-a ycsb-b ycsb-d ycsb-e ycsb-f " + fillers
	)
	covered := map[string]bool{}
	for _, tc := range []struct {
		workloads string
		faults    func() faults
		want      string
	}{
		{readers, func() faults { return faults{Get: once(9, none)} }, "is missing"},
		{readers, func() faults { return faults{Get: once(9, otherValue)} }, "not its own"},
		{readers, func() faults { return faults{Get: once(9, shortValue)} }, "not its own"},
		{readers, func() faults { return faults{Get: damage} }, "damaged"},
		{"ycsb-a", func() faults { return faults{Get: remember()} }, "is at version"},
		{"transfer transfer-hot", func() faults { return faults{Get: remember()} }, "total has changed"},
		{"ycsb-f", func() faults { return faults{Get: remember()} }, "increments"},
		{"index", func() faults { return faults{Get: none} }, `prefix "d"`},
		{"index", func() faults { return faults{Get: shortValue} }, "the counter of folder"},

		{scanners, func() faults { return faults{Scan: once(1, dropFirst)} }, "was due"},
		{scanners, func() faults { return faults{Scan: once(1, swapFirst)} }, "was due"},
		{scanners, func() faults { return faults{Scan: once(1, repeatFirst)} }, "was due"},
		{scanners, func() faults { return faults{Scan: once(1, dropLast)} }, "records returned"},
		{scanners + " queue", func() faults { return faults{Scan: once(1, otherValue)} }, "not its own"},
		{scanners + " queue booking", func() faults { return faults{Scan: damage} }, "damaged"},
		{scanners + " queue booking", func() faults { return faults{Scan: damageKey} }, "never written"},
		{"booking", func() faults { return faults{Scan: none} }, "booked twice"},
		{"booking", func() faults { return faults{Scan: echo()} }, "outside its range"},
		{"queue", func() faults { return faults{Scan: once(9, none)} }, "one job returned 0"},
		{"index", func() faults { return faults{Scan: once(3, dropLast)} }, `prefix "t`},
		{"index", func() faults { return faults{Scan: once(3, damageKey)} }, `prefix "t`},
		{"index", func() faults { return faults{Scan: once(3, shortValue)} }, "has a value of 7 bytes"},

		{"put", func() faults { return faults{Commit: once(500, none)} }, "is at version"},
		{"get-writing scan-writing", func() faults { return faults{Commit: dropLast} }, "is at version"},
		{"transfer transfer-hot", func() faults { return faults{Commit: once(9, dropLast)} }, "total has changed"},
		{"transfer transfer-hot", func() faults { return faults{Commit: once(9, none)} }, "balances are not"},
		{"booking", func() faults { return faults{Commit: once(2, none)} }, "bookings come to"},
		{"ycsb-e", func() faults { return faults{Commit: once(2, none)} }, "inserted records"},
		{"ycsb-d " + fillers, func() faults { return faults{Commit: once(2, dropLast)} }, "is missing"},
		{"queue", func() faults { return faults{Commit: once(3, none)} }, "jobs left come to"}, // a job lost
		{"queue", func() faults { return faults{Commit: once(4, none)} }, "jobs left come to"}, // a job taken twice
		{"index", func() faults { return faults{Commit: once(1, dropFirst)} }, `prefix "t`},

		{audited, func() faults { return faults{Close: dropFirst} }, "is missing"},
		{"put transfer " + fillers, func() faults { return faults{Close: dropLast} }, "is missing"},
		{audited + " queue", func() faults { return faults{Close: damage} }, "damaged"},
		{audited + " queue", func() faults { return faults{Close: repeatFirst} }, "out of order"},
		{"index", func() faults { return faults{Close: stray} }, `prefix ""`},
	} {
		for name := range strings.FieldsSeq(tc.workloads) {
			covered[name] = true
			err := play(t, named(t, name), enginetest.Plan(t).Params, tc.faults())
			if assert.ErrorIs(t, err, workload.ErrWrong, "%s: %s", name, tc.want) {
				assert.ErrorContains(t, err, tc.want, name)
			}
		}
	}
	assert.Len(t, covered, len(workload.All))
}

func stray(r records) records {
	return append(r, enginetest.Record{Key: []byte("z"), Value: make([]byte, 8)})
}

// echo answers every scan with the first record that any scan found.
func echo() func(records) records {
	var first records
	return func(r records) records {
		if len(first) == 0 {
			first = r
		}
		return first
	}
}
