package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

// An input is a file or standard input. Its reads fail once the command is
// interrupted, even those blocked on a terminal or a pipe.
type input struct {
	io.Reader
	name  string
	size  int64 // 0 if it is not known
	typed bool  // it is a terminal
}

// withInput calls read on the file at path, or on standard input for "-".
func withInput(cmd *cobra.Command, path string, read func(input) error) error {
	source, in := cmd.InOrStdin(), input{name: "standard input"}
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		source, in.name = f, path
	}
	if f, ok := source.(*os.File); ok {
		in.typed = isTerminal(f)
		if info, err := f.Stat(); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a directory, where a file is needed", in.name)
		} else if err == nil && info.Mode().IsRegular() {
			in.size = info.Size()
		}
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		// Hiding WriteTo makes the copy use this buffer, and so change goroutines less often.
		_, err := io.CopyBuffer(w, struct{ io.Reader }{source}, make([]byte, bufferSize))
		w.CloseWithError(err)
	}()
	defer context.AfterFunc(cmd.Context(), func() { w.CloseWithError(context.Canceled) })()
	in.Reader = r
	return read(in)
}

// metered returns in's contents, and shows on m how much of them has been read.
func (in input) metered(m *meter) io.Reader {
	m.total.Store(in.size)
	m.hidden.Store(in.typed)
	return io.TeeReader(in, m)
}

// withScratch calls use with the name of a temporary file that does not yet exist.
// A bbolt file cannot be read or written as a stream.
func withScratch(use func(path string) error) error {
	dir, err := os.MkdirTemp("", "boltwork-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return use(filepath.Join(dir, "stream"))
}

// withFile calls use with the name of a regular file that holds the input.
func withFile(cmd *cobra.Command, path string, use func(path string) error) error {
	if info, err := os.Stat(path); path != "-" && err == nil && info.Mode().IsRegular() {
		return use(path)
	}
	return withInput(cmd, path, func(in input) error {
		return withScratch(func(scratch string) error {
			f, err := os.Create(scratch)
			if err != nil {
				return err
			}
			_, err = io.Copy(f, in)
			if err := cmp.Or(err, f.Close()); err != nil {
				return err
			}
			return use(scratch)
		})
	})
}
