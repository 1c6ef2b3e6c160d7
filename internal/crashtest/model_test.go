package crashtest

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/boltwork/boltwork/kv"
)

// The workload is a few streams of numbered commits, each on keys of its own.
// What a commit writes depends only on its stream and number, and it also writes
// that number. So a store says how far each stream has got, and from that alone
// the model knows every byte that it must hold.
const (
	streams    = 2
	streamKeys = 48
	loadEvery  = 23
)

type stream int

func (s stream) prefix() string   { return fmt.Sprintf("%d/", s) }
func (s stream) counter() []byte  { return []byte(s.prefix() + "n") }
func (s stream) key(i int) string { return fmt.Sprintf("%d/%02d", s, i) }

// isLoad reports whether commit n is made by Load.
func (s stream) isLoad(n uint64) bool { return s == 0 && n%loadEvery == 0 }

type action int

const (
	put action = iota
	insert
	putExpired
	putExpiring
	putWithTTL
	remove
	removeRange
)

var (
	longAgo  = time.Unix(1000, 0)
	farAhead = time.Unix(1<<32, 0)
)

const ttl = 1000 * time.Hour

type write struct {
	action          action
	key, end, value string
}

// writes returns what commit n does. Its keys are spread over several shards.
func (s stream) writes(n uint64) []write {
	random := rand.New(rand.NewPCG(uint64(s), n))
	actions := []action{put, put, put, put, put, insert, insert, putExpired, putExpiring, putWithTTL, remove}
	count := 2 + random.IntN(4)
	if s.isLoad(n) {
		actions, count = []action{put, put, putExpiring}, streamKeys/2
	}
	var out []write
	for i := range count {
		w := write{action: actions[random.IntN(len(actions))], key: s.key(random.IntN(streamKeys))}
		w.value = strings.Repeat(fmt.Sprintf("%d.%d ", n, i), random.IntN(60))
		if out = append(out, w); i == 0 && n%7 == 0 && !s.isLoad(n) {
			first := random.IntN(streamKeys)
			out = append(out, write{action: removeRange, key: s.key(first), end: s.key(first + random.IntN(streamKeys/2))})
		}
	}
	return append(out, write{key: string(s.counter()), value: strconv.FormatUint(n, 10)})
}

func (w write) apply(tx *kv.Tx) error {
	key, value := []byte(w.key), []byte(w.value)
	switch w.action {
	case insert:
		if err := tx.Insert(key, value); !errors.Is(err, kv.ErrExists) {
			return err
		}
		return nil
	case putWithTTL:
		return tx.Put(key, value, kv.TTL(ttl))
	case remove:
		return tx.Delete(key)
	case removeRange:
		return tx.DeleteRange(kv.Between(key, []byte(w.end)))
	}
	return tx.Put(key, value, kv.ExpiresAt(w.expires()))
}

func (w write) expires() time.Time {
	switch w.action {
	case putExpired:
		return longAgo
	case putExpiring:
		return farAhead
	case putWithTTL:
		return time.Now().Add(ttl)
	}
	return time.Time{}
}

// describe shows a value with its expiry, as exactly as the model can know that.
func describe(value string, expires time.Time) string {
	switch {
	case expires.IsZero():
		return value
	case (time.Until(expires) - ttl).Abs() < 24*time.Hour:
		return value + "with a TTL"
	}
	return value + "until " + expires.UTC().String()
}

// A model is a stream's records after its first n commits.
type model struct {
	n       uint64
	records map[string]string
}

func (m *model) moveTo(s stream, n uint64) {
	if m.records == nil || n < m.n {
		*m = model{records: make(map[string]string)}
	}
	for ; m.n < n; m.n++ {
		for _, w := range s.writes(m.n + 1) {
			switch _, exists := m.records[w.key]; {
			case w.action == remove, w.action == putExpired:
				delete(m.records, w.key)
			case w.action == removeRange:
				maps.DeleteFunc(m.records, func(k, _ string) bool { return w.key <= k && k < w.end })
			case w.action != insert || !exists:
				m.records[w.key] = describe(w.value, w.expires())
			}
		}
	}
}

// progress is the number of a commit in each stream.
type progress [streams]uint64

// An oracle checks stores against the models, which it keeps to save time.
type oracle [streams]model

// check returns how far each stream has got in db, or an error unless db holds
// exactly the first so many commits of each, and at least those in least.
func (o *oracle) check(db *kv.DB, least progress) (at progress, err error) {
	found := make(map[string]string)
	err = db.View(background, func(s *kv.Snapshot) error {
		for r := range s.Records(kv.All()) {
			found[string(r.Key)] = describe(string(r.Value), r.Expires)
		}
		return nil
	})
	if err != nil {
		return at, err
	}
	want := make(map[string]string)
	for s := range stream(streams) {
		if at[s] = number([]byte(found[string(s.counter())])); at[s] < least[s] {
			return at, fmt.Errorf("stream %d ends at commit %d, but %d was promised", s, at[s], least[s])
		}
		o[s].moveTo(s, at[s])
		maps.Copy(want, o[s].records)
	}
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(found)) {
		w, wanted := want[key]
		if f, ok := found[key]; f != w || ok != wanted {
			return at, fmt.Errorf("after commits %v, %s is %.30q (present: %v), not %.30q (%v)", at, key, f, ok, w, wanted)
		}
	}
	return at, nil
}

// number decodes a counter. One that is missing or garbled is 0.
func number(value []byte) uint64 {
	n, _ := strconv.ParseUint(string(value), 10, 64)
	return n
}
