package workload

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/keys"
)

// The index has two kinds of record, each with a 64-bit count as its value:
//
//	't' term 0x00 path   how often the file uses the term
//	'd' folder           the words of the folder's files, plus one for each file
const (
	termTag   = 't'
	folderTag = 'd'
	countSize = 8
)

func planIndex(p Params) Job {
	corpus := p.Corpus
	var claimed atomic.Int64 // touched once for each file
	step := func(c *Client) Step {
		var f *file
		commit := c.transaction(func(tx engine.Tx) error { return corpus.index(c, tx, f) })
		return func() (int, error) {
			n := int(claimed.Add(1)) - 1
			if n >= len(corpus.files) {
				return 0, ErrFinished
			}
			f = &corpus.files[n]
			c.guard(uint64(f.folder))
			return 1, commit()
		}
	}
	return Job{Unit: "file", Writers: p.Clients, Finite: true, Step: step, Audit: corpus.audit}
}

func (c *Corpus) appendTermKey(dst []byte, term uint32, f *file) []byte {
	dst = append(append(dst, termTag), c.term(term)...)
	return append(append(dst, 0), f.path...)
}

func (c *Corpus) appendFolderKey(dst []byte, folder int) []byte {
	return append(append(dst, folderTag), c.folders[folder]...)
}

// putCount writes a record whose key is the client's arena from start on.
func (c *Client) putCount(tx engine.Tx, start int, count uint64) error {
	end := len(c.arena)
	c.arena = binary.BigEndian.AppendUint64(c.arena, count)
	return tx.Put(c.arena[start:end], c.arena[end:])
}

// index adds one file. The shared counter comes last, to be held least long.
func (c *Corpus) index(client *Client, tx engine.Tx, f *file) error {
	for _, p := range f.postings {
		start := len(client.arena)
		client.arena = c.appendTermKey(client.arena, p.term, f)
		if err := client.putCount(tx, start, uint64(p.count)); err != nil {
			return err
		}
	}
	start, count := len(client.arena), f.words()+1
	client.arena = c.appendFolderKey(client.arena, f.folder)
	switch old, err := tx.Get(client.arena[start:]); {
	case errors.Is(err, engine.ErrNotFound):
	case err != nil:
		return err
	case len(old) != countSize:
		return wrongf("the counter of folder %q has %d bytes", c.folders[f.folder], len(old))
	default:
		count += binary.BigEndian.Uint64(old)
	}
	client.pause()
	return client.putCount(tx, start, count)
}

// A census sums up index records.
type census struct{ records, count, digest uint64 }

var censusSeed = maphash.MakeSeed()

func (s *census) add(key []byte, count uint64) {
	s.merge(census{1, count, (maphash.Bytes(censusSeed, key) | 1) * count})
}

func (s *census) merge(o census) {
	s.records, s.count, s.digest = s.records+o.records, s.count+o.count, s.digest+o.digest
}

// count works out, in memory, what the index holds for each term and for the folders.
func (c *Corpus) count() (terms []census, folders census) {
	terms = make([]census, len(c.ends))
	counts := make([]uint64, len(c.folders))
	var key []byte
	for i := range c.files {
		f := &c.files[i]
		counts[f.folder] += f.words() + 1
		for _, p := range f.postings {
			key = c.appendTermKey(key[:0], p.term, f)
			terms[p.term].add(key, uint64(p.count))
		}
	}
	for folder, count := range counts {
		folders.add(c.appendFolderKey(key[:0], folder), count)
	}
	return terms, folders
}

// audit queries the folders, every first two bytes of a term, one whole term in
// 64 as a prefix, and the whole store.
func (c *Corpus) audit(r engine.Reader) error {
	terms, all := c.count()
	if err := expectPrefix(r, []byte{folderTag}, all); err != nil {
		return err
	}
	sorted := make([]uint32, len(terms))
	for i := range sorted {
		sorted[i] = uint32(i)
	}
	slices.SortFunc(sorted, func(a, b uint32) int { return bytes.Compare(c.term(a), c.term(b)) })
	// sorted[first] is the first term with the prefix.
	query := func(first int, prefix []byte) error {
		var want census
		for i := first; i < len(sorted) && bytes.HasPrefix(c.term(sorted[i]), prefix); i++ {
			want.merge(terms[sorted[i]])
		}
		return expectPrefix(r, append([]byte{termTag}, prefix...), want)
	}
	for i, id := range sorted {
		all.merge(terms[id])
		var err error
		if term := c.term(id); len(term) >= 2 && (i == 0 || !bytes.HasPrefix(c.term(sorted[i-1]), term[:2])) {
			err = query(i, term[:2])
		} else if i%64 == 0 {
			err = query(i, term)
		}
		if err != nil {
			return err
		}
	}
	return expectPrefix(r, nil, all)
}

func expectPrefix(r engine.Reader, prefix []byte, want census) error {
	var found census
	err := r.Scan(keys.Prefix(prefix), engine.ScanOptions{NoCopy: true}, func(key, value []byte) error {
		if len(value) != countSize {
			return wrongf("key %s has a value of %d bytes", keys.Quote(key), len(value))
		}
		found.add(key, binary.BigEndian.Uint64(value))
		return nil
	})
	if err == nil && found != want {
		return wrongf("prefix %s has %d records that count %d, which are not the %d records that count %d in memory",
			keys.Quote(prefix), found.records, found.count, want.records, want.count)
	}
	return err
}
