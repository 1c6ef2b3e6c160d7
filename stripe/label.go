package stripe

import (
	"hash/crc32"
	"math/bits"

	"github.com/boltwork/boltwork/keys"
)

// A shard file has two buckets: its blocks, and a label that describes them.
var (
	blocksBucket = []byte("blocks")
	labelBucket  = []byte("label") // with one key, of the same name
)

// A label says whose shard a file is and what it holds. It is written in the
// same bbolt transaction as the blocks.
type label struct {
	Store   StoreID
	Shard   uint64
	Range   keys.Range
	Applied uint64 // no later commit is in the file
	Through uint64 // every commit up to this one is
	Patched bool   // it has been updated in place
	summary
}

// seed ties a block's checksum to its file.
func (l *label) seed() uint32 {
	return crc32.Checksum(le.AppendUint64(l.Store[:], l.Shard), castagnoli)
}

// A summary adds up a shard's records.
type summary struct {
	Records int64
	Live    int64  // the sum of their weights
	Digest  uint64 // the sum of the blocks' checksums

	// Records that expire are counted in classes, by the logarithm of the time
	// from Born to their expiry. So a record's class never changes, and those
	// with a short life are not hidden by those with a long one.
	Born     int64
	Expiring []expiryClass `json:",omitempty"`
}

type expiryClass struct {
	Live   int64 `json:",omitempty"`
	Latest int64 `json:",omitempty"` // no record in the class outlives this
}

// count adds r to the summary, or with a sign of -1 takes it away.
func (s *summary) count(r *Record, sign int64) {
	weight := sign * r.weight()
	s.Records += sign
	s.Live += weight
	if r.Expiry == 0 {
		return
	}
	const grain = 27 // about an eighth of a second
	i := bits.Len64(uint64(max(r.Expiry, s.Born)-s.Born) >> grain)
	for len(s.Expiring) <= i {
		s.Expiring = append(s.Expiring, expiryClass{})
	}
	class := &s.Expiring[i]
	class.Live += weight
	if class.Latest = max(class.Latest, r.Expiry); class.Live == 0 {
		class.Latest = 0
	}
}

// expired returns a lower bound on the weight of the records expired by now.
func (s *summary) expired(now int64) (weight int64) {
	for _, class := range s.Expiring {
		if class.Latest <= now {
			weight += class.Live
		}
	}
	return weight
}
