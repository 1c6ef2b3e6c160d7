package main

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/internal/vfs"
)

// bufferSize is how much is read or written at a time.
const bufferSize = 256 << 10

// buffered runs write on a buffer in front of w. What write has put there is
// flushed even if it fails.
func buffered(w io.Writer, write func(*bufio.Writer) error) error {
	out := bufio.NewWriterSize(w, bufferSize)
	err := write(out)
	return cmp.Or(err, out.Flush())
}

// An output is where a command puts a copy of a store.
type output struct {
	force  bool // a file that exists may be replaced
	binary bool // it must not go to a terminal

	cmd    *cobra.Command
	path   string
	stream bool // it is standard output, a device or a pipe, and so cannot be replaced
}

func (o *output) addFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&o.force, "force", "f", false, "replace FILE if it exists")
}

// choose sets the path, and refuses before any work one that must not be written.
func (o *output) choose(cmd *cobra.Command, path, storeDir string) error {
	if o.cmd, o.path, o.stream = cmd, path, path == "-"; o.stream {
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a directory, where a file's name is needed", path)
	case info.Mode()&(os.ModeCharDevice|os.ModeNamedPipe) != 0:
		o.stream = true
		return nil
	case !o.force:
		return o.errExists()
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	default:
		if o.path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	parent, err := os.Stat(filepath.Dir(o.path))
	if store, _ := os.Stat(storeDir); os.SameFile(parent, store) {
		return fmt.Errorf("%s is inside the store; choose a place outside %s", path, storeDir)
	}
	return err
}

func (o *output) errExists() error {
	return fmt.Errorf("%s exists; --force replaces it", o.path)
}

// mayReachScreen reports whether a progress bar could be mixed with the data, as
// it could on a terminal or behind a pipe to a pager.
func (o *output) mayReachScreen() bool {
	if f, ok := o.cmd.OutOrStdout().(*os.File); ok && o.path == "-" {
		info, err := f.Stat()
		return err != nil || !info.Mode().IsRegular()
	}
	return o.stream
}

// write gives fill the output to write to.
func (o *output) write(fill func(*bufio.Writer) error) error {
	switch {
	case o.path == "-":
		return o.writeTo(o.cmd.OutOrStdout(), fill)
	case o.stream:
		return o.writeFile(o.path, 0, fill)
	}
	return o.publish(func(scratch string) error { return o.writeFile(scratch, os.O_CREATE|os.O_EXCL, fill) })
}

// create makes the output from a file that build must create by name.
func (o *output) create(build func(path string) error) error {
	if !o.stream {
		return o.publish(build)
	}
	return o.write(func(w *bufio.Writer) error {
		return withScratch(func(scratch string) error {
			if err := build(scratch); err != nil {
				return err
			}
			return withInput(o.cmd, scratch, func(in input) error {
				_, err := io.Copy(w, in)
				return err
			})
		})
	})
}

func (o *output) writeFile(path string, flag int, fill func(*bufio.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|flag, vfs.FileMode)
	if err != nil {
		return err
	}
	err = o.writeTo(f, fill)
	return cmp.Or(err, f.Close())
}

func (o *output) writeTo(w io.Writer, fill func(*bufio.Writer) error) error {
	if o.binary && isTerminal(w) {
		return errors.New("binary data is not written to a terminal; name a file, or redirect the output")
	}
	return buffered(w, fill)
}

// publish has create make a file beside the output, which then becomes the
// output: whole and durable, or not at all.
func (o *output) publish(create func(scratch string) error) error {
	dir := filepath.Dir(o.path)
	scratch := filepath.Join(dir, "boltwork-"+rand.Text()[:8]+vfs.TempSuffix)
	defer os.Remove(scratch)
	if err := create(scratch); err != nil {
		return err
	}
	if err := cmp.Or(vfs.SyncFile(vfs.OS{}, scratch), o.cmd.Context().Err()); err != nil {
		return err
	}
	if err := o.rename(scratch); err != nil {
		return err
	}
	return vfs.OS{}.SyncDir(dir)
}

// rename moves scratch into place. Unforced, it makes a link, which cannot
// replace a file that has appeared meanwhile; but some file systems have no links.
func (o *output) rename(scratch string) error {
	if !o.force {
		if os.Link(scratch, o.path) == nil {
			return os.Remove(scratch)
		}
		if _, err := os.Lstat(o.path); err == nil {
			return o.errExists()
		}
	}
	return vfs.OS{}.Rename(scratch, o.path)
}
