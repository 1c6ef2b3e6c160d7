package damagetest

import (
	"bytes"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
)

const (
	shard, log, manifest = ".shard", ".log", "MANIFEST"

	pageSize, sectorSize = 8 << 10, 4 << 10
)

// A harm is one kind of damage to one kind of file.
type harm struct {
	name, file string
	do         func(tr *trial, name string)
	noticed    bool // it always fails Open
}

var harms = slices.Concat(
	[]harm{
		{name: "flip in meta page", file: shard, do: flipIn("meta", pageHeader+64)},
		{name: "flip in freelist", file: shard, do: flipIn("freelist", pageHeader+48)},
		{name: "flip in branch header", file: shard, do: flipIn("branch", pageHeader)},
		{name: "flip in branch elements", file: shard, do: flipIn("branch", elementTable)},
		{name: "flip in branch", file: shard, do: flipIn("branch", usedBytes)},
		{name: "flip in leaf header", file: shard, do: flipIn("leaf", pageHeader)},
		{name: "flip in leaf elements", file: shard, do: flipIn("leaf", elementTable)},
		{name: "flip in leaf", file: shard, do: flipIn("leaf", usedBytes)},
		{name: "flip in root", file: shard, do: flipIn("root", usedBytes)},
		{name: "branch points elsewhere", file: shard, do: repoint},
		{name: "zeroed meta page", file: shard, do: zeroIn("meta")},
		{name: "zeroed branch", file: shard, do: zeroIn("branch")},
		{name: "zeroed root", file: shard, do: zeroIn("root")},
		{name: "misplaced page", file: shard, do: misplace},
		{name: "extended", file: shard, do: extend},
		{name: "flip in header", file: log, do: func(tr *trial, name string) { tr.flip(name, 0, 52+36) }},
	},
	forEach("flip", flipAnywhere, false, shard, log, manifest),
	forEach("zeroed sector", zeroSector, false, shard, log, manifest),
	forEach("truncated", truncate, true, shard, log, manifest),
	forEach("emptied", func(tr *trial, name string) { tr.replace(name, nil) }, true, shard, log, manifest),
	forEach("removed", remove, true, shard, log, manifest),
	forEach("swapped", swap, true, shard, log),
	forEach("rolled back", rollBack, false, shard, log, manifest),
	forEach("foreign", substitute, true, shard, log, manifest),
)

func forEach(name string, do func(*trial, string), noticed bool, files ...string) (all []harm) {
	for _, file := range files {
		all = append(all, harm{name, file, do, noticed})
	}
	return all
}

func (tr *trial) path(name string) string { return filepath.Join(tr.dir, name) }

func (tr *trial) read(name string) []byte {
	data, err := os.ReadFile(tr.path(name))
	require.NoError(tr, err)
	return data
}

// hit notes that a file is harmed. If the harm reaches the last frame of the log,
// it looks like a torn tail, and may take that many commits with it.
func (tr *trial) hit(name string, commits int) {
	tr.victims = append(tr.victims, name)
	if logs := tr.image.named(log); len(logs) > 0 && name == logs[len(logs)-1] {
		tr.mayLose = commits
	}
}

func (tr *trial) overwrite(name string, offset int, data []byte) {
	tr.Logf("write %d bytes at %d of %s (page %d + %d)", len(data), offset, name, offset/pageSize, offset%pageSize)
	f, err := os.OpenFile(tr.path(name), os.O_WRONLY, 0)
	require.NoError(tr, err)
	defer f.Close()
	_, err = f.WriteAt(data, int64(offset))
	require.NoError(tr, err)
}

// replace gives a file other contents: in place, as cp does, or as mv does.
func (tr *trial) replace(name string, data []byte) {
	tr.hit(name, 0)
	inPlace := tr.rng.IntN(2) == 0
	if tr.Logf("replace %s, in place: %v", name, inPlace); !inPlace {
		require.NoError(tr, os.Remove(tr.path(name)))
	}
	require.NoError(tr, os.WriteFile(tr.path(name), data, 0o600))
}

func (tr *trial) flip(name string, offset, length int) {
	data := tr.read(name)
	at := min(offset+tr.rng.IntN(length), len(data)-1)
	tr.hit(name, 1)
	tr.overwrite(name, at, []byte{data[at] ^ 1<<tr.rng.IntN(8)})
}

func used(data []byte) int { return len(bytes.TrimRight(data, "\x00")) }

func flipAnywhere(tr *trial, name string) { tr.flip(name, 0, used(tr.read(name))) }

func zeroSector(tr *trial, name string) {
	data := tr.read(name)
	at := tr.rng.IntN(used(data)) / sectorSize * sectorSize
	if tr.hit(name, 1); at+sectorSize >= used(data) {
		tr.hit(name, tr.tail)
	} else if tr.mayLose > 0 && at+sectorSize > bytes.LastIndex(data, data[52:60]) { // the last frame's salt
		tr.hit(name, tr.tail)
	}
	tr.overwrite(name, at, make([]byte, min(sectorSize, len(data)-at)))
}

func truncate(tr *trial, name string) {
	size := tr.rng.IntN(used(tr.read(name)))
	tr.hit(name, 0)
	tr.Logf("cut %s to %d", name, size)
	require.NoError(tr, os.Truncate(tr.path(name), int64(size)))
}

func extend(tr *trial, name string) {
	tr.hit(name, 0)
	tr.overwrite(name, len(tr.read(name))+tr.rng.IntN(2<<20), []byte("junk"))
}

func remove(tr *trial, name string) {
	tr.hit(name, 0)
	tr.Logf("remove %s", name)
	require.NoError(tr, os.Remove(tr.path(name)))
}

func swap(tr *trial, name string) {
	other := pick(tr, slices.DeleteFunc(tr.image.named(filepath.Ext(name)), func(s string) bool { return s == name }))
	a, b := tr.read(name), tr.read(other)
	tr.replace(name, b)
	tr.replace(other, a)
}

// earlier returns an earlier version of a file, or the present one if there is none.
func (tr *trial) earlier(name string) []byte {
	var versions [][]byte
	for _, im := range tr.older {
		if data, ok := im[name]; ok && !bytes.Equal(data, tr.image[name]) {
			versions = append(versions, data)
		}
	}
	if len(versions) == 0 {
		return tr.image[name]
	}
	return pick(tr, versions)
}

func rollBack(tr *trial, name string) {
	tr.replace(name, tr.earlier(name))
	tr.hit(name, tr.tail)
}

func substitute(tr *trial, name string) {
	data, ok := tr.foreign[name]
	if !ok {
		data = tr.foreign[pick(tr, tr.foreign.named(filepath.Ext(name)))]
	}
	tr.replace(name, data)
}

func pick[T any](tr *trial, from []T) T { return from[tr.rng.IntN(len(from))] }

// pages lists by kind the pages of a shard that are in use, on bbolt's word.
func (tr *trial) pages(name string) map[string][]int {
	db, err := bbolt.Open(filepath.Join(image{name: tr.image[name]}.write(tr), name), 0, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true})
	require.NoError(tr, err)
	defer db.Close()
	kinds := make(map[string][]int)
	require.NoError(tr, db.View(func(tx *bbolt.Tx) error {
		kinds["root"] = []int{int(tx.Cursor().Bucket().Root())}
		for id := 0; ; id++ {
			p, err := tx.Page(id)
			if p == nil {
				return err
			}
			if kinds[p.Type] = append(kinds[p.Type], id); p.Type != "free" {
				id += p.OverflowCount
			}
		}
	}))
	return kinds
}

// The parts of a page, by their length.
const pageHeader, elementTable, usedBytes = 16, -1, -2

func elements(page []byte) int { return int(binary.NativeEndian.Uint16(page[10:])) }

func flipIn(kind string, length int) func(*trial, string) {
	return func(tr *trial, name string) {
		at := pick(tr, tr.pages(name)[kind]) * pageSize
		switch page := tr.image[name][at:][:pageSize]; length {
		case elementTable:
			tr.flip(name, at+pageHeader, 16*elements(page))
		case usedBytes:
			tr.flip(name, at, used(page))
		default:
			tr.flip(name, at, length)
		}
	}
}

func zeroIn(kind string) func(*trial, string) {
	return func(tr *trial, name string) {
		tr.hit(name, 0)
		tr.overwrite(name, pick(tr, tr.pages(name)[kind])*pageSize, make([]byte, pageSize))
	}
}

// repoint has a branch lead to itself, or to a page of any kind.
func repoint(tr *trial, name string) {
	pages := tr.pages(name)
	id := pick(tr, pages["branch"])
	pages["itself"] = []int{id}
	to := pick(tr, pages[pick(tr, slices.Sorted(maps.Keys(pages)))])
	tr.hit(name, 0)
	at := id*pageSize + pageHeader + 16*tr.rng.IntN(elements(tr.image[name][id*pageSize:])) + 8
	tr.overwrite(name, at, binary.NativeEndian.AppendUint64(nil, uint64(to)))
}

// misplace writes a page where another belongs.
func misplace(tr *trial, name string) {
	data := tr.image[name]
	count := used(data) / pageSize
	from := tr.rng.IntN(count)
	tr.hit(name, 0)
	tr.overwrite(name, (from+1+tr.rng.IntN(count-1))%count*pageSize, data[from*pageSize:][:pageSize])
}

func (h harm) String() string { return strings.ToLower(strings.TrimPrefix(h.file, ".")) + "/" + h.name }
