package fault

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
)

// A node is a file, whatever its name.
type node int

// directory is the node of every directory. They are never renamed.
const directory node = -1

type eventKind uint8

const (
	linked   eventKind = iota // name is now node, and from, if any, is gone
	unlinked                  // name
	wrote                     // data, at offset in node
	resized                   // node, to offset bytes
	synced                    // node
	syncFailed
	evicted   // what node's failed syncs lost has left the page cache
	dirSynced // name
)

type event struct {
	kind       eventKind
	node       node
	name, from string
	offset     int
	data       []byte
}

// A journal is all that has been done to a disk, in order.
type journal []event

// A fate says whether a change has reached the disk.
type fate uint8

const (
	moot    fate = iota // it is no change, or it is lost for good
	cached              // perhaps
	durable             // certainly
)

func (j journal) fates() []fate {
	fates := make([]fate, len(j))
	dirty, lost, entries := map[node][]int{}, map[node][]int{}, map[string][]int{}
	for i, e := range j {
		switch e.kind {
		case linked, unlinked:
			dir := filepath.Dir(e.name)
			fates[i], entries[dir] = cached, append(entries[dir], i)
		case wrote, resized:
			fates[i], dirty[e.node] = cached, append(dirty[e.node], i)
		case synced:
			settle(fates, dirty, e.node, durable)
		case syncFailed:
			lost[e.node], dirty[e.node] = append(lost[e.node], dirty[e.node]...), nil
		case evicted:
			settle(fates, lost, e.node, moot)
		case dirSynced:
			settle(fates, entries, e.name, durable)
		}
	}
	return fates
}

// settle decides the fate of the changes that are waiting under key.
func settle[K comparable](fates []fate, waiting map[K][]int, key K, f fate) {
	for _, i := range waiting[key] {
		fates[i] = f
	}
	delete(waiting, key)
}

// survivors returns the changes, or parts of changes, that outlast a crash.
func (j journal) survivors(c Crash, random *rand.Rand) journal {
	fates := j.fates()
	var unsynced []int
	for i, f := range fates {
		if f == cached {
			unsynced = append(unsynced, i)
		}
	}
	chosen := -1
	if len(unsynced) > 0 && c == LoseOne {
		chosen = unsynced[random.IntN(len(unsynced))]
	}
	var out journal
	for i, e := range j {
		keep := fates[i] == durable
		if fates[i] == cached {
			switch c {
			case Kill, LoseOne:
				keep = i != chosen
			case KeepNames:
				keep = e.kind == linked || e.kind == unlinked
			case KeepNewest:
				keep = i == unsynced[len(unsynced)-1]
			case Tear:
				if keep = random.IntN(2) == 0; !keep && e.kind == wrote {
					out = append(out, tear(e, random)...)
				}
			}
		}
		if keep {
			out = append(out, e)
		}
	}
	return out
}

const sectorSize = 512

// tear returns some of a write's sectors. Now and then one is cut short.
func tear(write event, random *rand.Rand) (pieces journal) {
	for len(write.data) > 0 {
		n := min(len(write.data), sectorSize-write.offset%sectorSize)
		piece := write
		switch lot := random.IntN(8); {
		case lot == 0:
			piece.data = write.data[:random.IntN(n)]
			pieces = append(pieces, piece)
		case lot < 5:
			piece.data = write.data[:n]
			pieces = append(pieces, piece)
		}
		write.offset, write.data = write.offset+n, write.data[n:]
	}
	return pieces
}

// names returns the files and directories that j's changes leave within reach.
func (j journal) names() map[string]node {
	names := make(map[string]node)
	for _, e := range j {
		switch e.kind {
		case linked:
			if names[e.from] == e.node {
				delete(names, e.from)
			}
			names[e.name] = e.node
		case unlinked:
			delete(names, e.name)
		}
	}
	for name := range names {
		for dir := filepath.Dir(name); dir != "."; dir = filepath.Dir(dir) {
			if names[dir] != directory {
				delete(names, name)
			}
		}
	}
	return names
}

// contents returns what j's changes leave in a file.
func (j journal) contents(n node) (data []byte) {
	for i := range j {
		switch e := &j[i]; {
		case e.node != n:
		case e.kind == resized:
			data = resize(data, e.offset)
		case e.kind == wrote:
			data = resize(data, max(len(data), e.offset+len(e.data)))
			copy(data[e.offset:], e.data)
		}
	}
	return data
}

func resize(b []byte, size int) []byte {
	if size <= len(b) {
		return b[:size]
	}
	return slices.Concat(b, make([]byte, size-len(b)))
}
