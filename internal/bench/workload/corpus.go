package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"unicode"
)

const (
	maxTermSize = 64
	maxFileSize = 32 << 20
)

// A Corpus is a tree of text files, cut into terms before any engine is timed.
// It holds few pointers, so that it adds little to an engine's garbage collections.
type Corpus struct {
	files   []file
	folders []string
	text    []byte // the terms, one after another
	ends    []int  // term i ends at text[ends[i]]
}

type file struct {
	path     string
	folder   int
	postings []posting
}

// A posting says how often a file uses a term.
type posting struct{ term, count uint32 }

// ReadCorpus reads the regular files of up to 32 MiB that hold no zero byte. A
// term is a run of letters, digits and underscores, in lower case and cut to 64
// bytes.
func ReadCorpus(ctx context.Context, tree fs.FS) (*Corpus, error) {
	c := new(Corpus)
	terms, folders := map[string]uint32{}, map[string]int{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err := errors.Join(err, ctx.Err()); err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil || info.Size() > maxFileSize {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		if err != nil || bytes.IndexByte(text, 0) >= 0 {
			return err
		}
		folder := path.Dir(name)
		if _, ok := folders[folder]; !ok {
			folders[folder] = len(c.folders)
			c.folders = append(c.folders, folder)
		}
		c.files = append(c.files, file{name, folders[folder], c.postings(text, terms)})
		return nil
	})
	if err == nil && len(c.files) == 0 {
		err = fmt.Errorf("it holds no text file of up to %d MiB", maxFileSize>>20)
	}
	return c, err
}

func (c *Corpus) postings(text []byte, terms map[string]uint32) []posting {
	separates := func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	counts := map[uint32]uint32{}
	for word := range bytes.FieldsFuncSeq(bytes.ToLower(text), separates) {
		word = word[:min(len(word), maxTermSize)]
		term, ok := terms[string(word)]
		if !ok {
			term = uint32(len(c.ends))
			terms[string(word)] = term
			c.text = append(c.text, word...)
			c.ends = append(c.ends, len(c.text))
		}
		counts[term]++
	}
	postings := make([]posting, 0, len(counts))
	for _, term := range slices.Sorted(maps.Keys(counts)) {
		postings = append(postings, posting{term, counts[term]})
	}
	return postings
}

func (c *Corpus) term(i uint32) []byte {
	if i == 0 {
		return c.text[:c.ends[0]]
	}
	return c.text[c.ends[i-1]:c.ends[i]]
}

func (f *file) words() (n uint64) {
	for _, p := range f.postings {
		n += uint64(p.count)
	}
	return n
}
