package fault

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
)

// cachePage is the grain at which a file is compared.
const cachePage = 4096

// metaSize returns the length of the two meta pages that begin a bbolt file.
func metaSize(file []byte) int {
	const pageSizeAt = 24
	if len(file) < pageSizeAt+4 {
		return len(file)
	}
	return min(2*int(binary.NativeEndian.Uint32(file[pageSizeAt:])), len(file))
}

// Bolt implements [vfs.FS]. It cannot watch bbolt, so it compares the file before
// and after, and journals the difference in bbolt's order: the other pages, a sync,
// a meta page, a sync.
func (d *Disk) Bolt(path string, durable bool, write func() error) error {
	if err := d.do(BoltWrite, path, func(string) error { return nil }); err != nil {
		return err
	}
	before, _ := os.ReadFile(path) // it may be about to be created
	failure := write()
	after, err := os.ReadFile(path)
	if err != nil {
		return errors.Join(failure, err)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	n := d.nodeLocked(d.name(path))
	if len(after) != len(before) {
		d.logLocked(event{kind: resized, node: n, offset: len(after)})
	}
	before = resize(before, len(after))
	metas := metaSize(after)
	d.logChangesLocked(n, before, after, metas)
	if durable = durable && failure == nil; durable {
		if err := d.syncLocked(BoltSyncPages, n, path); err != nil {
			// bbolt would not have gone on to the meta page. The other pages go too,
			// or no comparison would show that a later commit wrote them again.
			return errors.Join(err, d.evictLocked(n, path))
		}
	}
	d.logChangesLocked(n, before[:metas], after[:metas], 0)
	if durable {
		return d.syncLocked(BoltSyncMeta, n, path)
	}
	return failure
}

// logChangesLocked journals a write for each run of pages that differ.
func (d *Disk) logChangesLocked(n node, before, after []byte, from int) {
	for from < len(after) {
		end := from
		for end < len(after) {
			next := min(end+cachePage, len(after))
			if bytes.Equal(before[end:next], after[end:next]) {
				break
			}
			end = next
		}
		if end > from {
			d.logLocked(event{kind: wrote, node: n, offset: from, data: slices.Clone(after[from:end])})
		}
		from = end + cachePage
	}
}
