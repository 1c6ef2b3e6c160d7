package stripe

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/boltwork/boltwork/keys"
)

// FormatVersion is the version of the store's files that this code reads and writes.
const FormatVersion = 1

// ManifestName is the manifest's name in a store's directory.
const ManifestName = "MANIFEST"

// ErrFormat reports a store in a format version that this code does not know.
var ErrFormat = errors.New("unknown format version")

// A StoreID tells a store's files from those of any other.
type StoreID [16]byte

// A Mark is what the manifest keeps for the store's owner.
type Mark struct {
	Seq        uint64            // the shards hold every commit up to this one
	LogSegment uint64            // where the commits after Seq begin
	LogClosed  bool              // there are none
	Sequences  map[string]uint64 `json:"-"`
}

type manifest struct {
	Store     StoreID
	NextShard uint64
	Mark
	Named  []sequence `json:"Sequences,omitempty"` // as a list, since names need not be text
	Shards []shardEntry
}

type sequence struct {
	Name  []byte
	Value uint64
}

// A shardEntry names a shard file, and the least state that it may be in.
type shardEntry struct {
	ID       uint64
	Start    []byte
	Applied  uint64
	Txid     uint64 // bbolt's count of commits
	Freelist uint32 // the checksum of bbolt's freelist as of Txid
}

// bounds returns the keys of shard i.
func (m manifest) bounds(i int) keys.Range {
	r := keys.Range{Start: m.Shards[i].Start}
	if i+1 < len(m.Shards) {
		r.End = m.Shards[i+1].Start
	}
	return r
}

func (m manifest) encode() []byte {
	m.Named = nil
	for _, name := range slices.Sorted(maps.Keys(m.Sequences)) {
		m.Named = append(m.Named, sequence{[]byte(name), m.Sequences[name]})
	}
	return seal(&m)
}

func decodeManifest(data []byte) (m manifest, err error) {
	if err := unseal(data, &m); err != nil {
		return m, err
	}
	m.Sequences = make(map[string]uint64, len(m.Named))
	for _, s := range m.Named {
		m.Sequences[string(s.Name)] = s.Value
	}
	m.Named = nil
	for i, s := range m.Shards {
		if s.ID >= m.NextShard || i == 0 && len(s.Start) > 0 || i > 0 && bytes.Compare(m.Shards[i-1].Start, s.Start) >= 0 {
			return m, errors.New("its shards are out of order")
		}
	}
	return m, nil
}

// A manifest or a label is three lines. Every format version keeps the first
// and the last, so that a newer store is not mistaken for a damaged one.
//
//	boltwork <format version>
//	<JSON>
//	<CRC-32C of the lines above, as 8 hex digits>
const sealPrefix = "boltwork "

func seal[T manifest | label](v *T) []byte {
	body, _ := json.Marshal(v) // these types always marshal
	b := fmt.Appendf(nil, "%s%d\n%s\n", sealPrefix, FormatVersion, body)
	return append(b, trailer(b)...)
}

func trailer(b []byte) string { return fmt.Sprintf("%08x\n", crc32.Checksum(b, castagnoli)) }

func unseal[T manifest | label](data []byte, v *T) error {
	n := len(data) - len(trailer(nil))
	if n < 0 || !bytes.HasPrefix(data, []byte(sealPrefix)) {
		return errors.New("it is empty, cut short or not Boltwork's")
	}
	if string(data[n:]) != trailer(data[:n]) {
		return errors.New("it fails its checksum")
	}
	version, body, _ := bytes.Cut(data[:n], []byte("\n"))
	if found := strings.TrimPrefix(string(version), sealPrefix); found != strconv.Itoa(FormatVersion) {
		return fmt.Errorf("%w %.20q: this program reads version %d", ErrFormat, found, FormatVersion)
	}
	return json.Unmarshal(body, v)
}

const shardSuffix = ".shard"

func shardName(id uint64) string { return fmt.Sprintf("%08d%s", id, shardSuffix) }

func parseShardName(name string) (id uint64, ok bool) {
	id, err := strconv.ParseUint(strings.TrimSuffix(name, shardSuffix), 10, 64)
	return id, err == nil && name == shardName(id)
}
