// Package bare is a write-and-sync loop dressed as an engine. It is the limit
// for a store with one durable writer, and writes as the log does.
package bare

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/vfs"
)

// Engine supports Put from one client, and nothing else.
var Engine = engine.Engine{Name: "bare sync", Role: engine.Limit, Open: open}

const fileSize = 8 << 20

// A loop overwrites blocks that are already on the disk, so a sync has no
// metadata to commit.
type loop struct {
	engine.Store
	file   vfs.File
	delay  time.Duration
	offset int64
	record []byte
}

func open(cfg engine.Config) (engine.Store, error) {
	file, err := vfs.OS{}.Open(filepath.Join(cfg.Dir, "log"), os.O_CREATE)
	if err != nil {
		return nil, err
	}
	file = vfs.ForAppends(file)
	_, err = file.WriteAt(make([]byte, fileSize), 0)
	if err := errors.Join(err, file.Sync()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &loop{file: file, delay: cfg.SyncDelay}, nil
}

func (l *loop) Close() error { return l.file.Close() }

func (l *loop) Client() engine.Client { return client{loop: l} }

type client struct {
	engine.Client
	loop *loop
}

func (c client) Put(key, value []byte) error {
	l := c.loop
	l.record = append(append(l.record[:0], key...), value...)
	if l.offset+int64(len(l.record)) > fileSize {
		l.offset = 0
	}
	if _, err := l.file.WriteAt(l.record, l.offset); err != nil {
		return err
	}
	l.offset += int64(len(l.record))
	time.Sleep(l.delay)
	return l.file.Sync()
}
