package bench

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/bench/workload"
	"github.com/boltwork/boltwork/internal/vfs"
)

// stores hands out the folder for each turn. Each engine loads a dataset once;
// turns that only read use that original, and the others a copy.
type stores struct {
	root      string
	shape     workload.Shape    // of the one dataset kept at a time
	originals map[string]string // folders, by engine
}

// prepare returns a folder that holds the job's preload, and a function that
// gives the folder up.
func (s *stores) prepare(ctx context.Context, e engine.Engine, job workload.Job, tuning engine.Tuning) (string, func() error, error) {
	var original string
	if job.Preload != nil {
		var err error
		if original, err = s.original(ctx, e, job.Preload, tuning); err != nil || job.Writers == 0 {
			return original, func() error { return nil }, err
		}
	}
	dir := filepath.Join(s.root, "turn")
	release := func() error { return os.RemoveAll(dir) }
	if err := os.Mkdir(dir, 0o700); err != nil || original == "" {
		return dir, release, err
	}
	return dir, release, eachFile(original, func(path string, info fs.FileInfo) error {
		name, err := filepath.Rel(original, path)
		if err != nil {
			return err
		}
		return copyFile(filepath.Join(dir, name), path, info)
	})
}

// copyFile leaves the copy as an engine would have left it: synced, with its
// holes, and cached in single pages. Larger writes are cached in larger pieces,
// each of which the kernel later counts whole as written.
func copyFile(to, from string, info fs.FileInfo) (err error) {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	dst, err := os.Create(to)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dst.Truncate(info.Size()), dst.Sync(), dst.Close()) }()
	pageSize := int64(os.Getpagesize())
	in, sparse := bufio.NewReaderSize(src, 256<<10), allocated(info) < info.Size()
	page, zeros := make([]byte, pageSize), make([]byte, pageSize)
	for offset := int64(0); offset < info.Size() && err == nil; offset += pageSize {
		page = page[:min(pageSize, info.Size()-offset)]
		if _, err = io.ReadFull(in, page); err == nil && (!sparse || !bytes.Equal(page, zeros)) {
			_, err = dst.WriteAt(page, offset)
		}
	}
	return err
}

func (s *stores) original(ctx context.Context, e engine.Engine, d *workload.Dataset, tuning engine.Tuning) (string, error) {
	if s.shape != d.Shape {
		for _, dir := range s.originals {
			if err := os.RemoveAll(dir); err != nil {
				return "", err
			}
		}
		s.shape, s.originals = d.Shape, map[string]string{}
	}
	if dir, ok := s.originals[e.Name]; ok {
		return dir, nil
	}
	dir, err := os.MkdirTemp(s.root, "loaded-")
	if err != nil {
		return "", err
	}
	tuning.SyncDelay = 0
	err = withStore(e, engine.Config{Dir: dir, Ascending: true, Tuning: tuning}, func(store engine.Store) error {
		return store.Load(ctx, d.Sorted())
	})
	if err == nil {
		s.originals[e.Name] = dir
	}
	return dir, err
}

// setCache reads the files under dir into the page cache, or drops them from it.
// Left alone, the kernel may have evicted one engine's while the others ran.
func setCache(dir string, cold bool) error {
	return eachFile(dir, func(path string, info fs.FileInfo) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if cold {
			vfs.DropCache(file)
			return nil
		}
		_, err = io.Copy(io.Discard, io.LimitReader(file, allocated(info)))
		return err
	})
}

func withStore(e engine.Engine, cfg engine.Config, use func(engine.Store) error) error {
	store, err := e.Open(cfg)
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}

func eachFile(dir string, visit func(path string, info fs.FileInfo) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return visit(path, info)
	})
}

// diskUse leaves out holes, and space reserved past the end of a file.
func diskUse(dir string) (total int64, err error) {
	err = eachFile(dir, func(_ string, info fs.FileInfo) error {
		total += min(allocated(info), info.Size())
		return nil
	})
	return total, err
}
