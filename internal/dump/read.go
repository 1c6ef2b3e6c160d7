package dump

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/boltwork/boltwork/kv"
)

// maxLine allows for the largest record with every byte written as \u00XX.
const maxLine = 6*(kv.MaxKeySize+kv.MaxValueSize) + 4096

const bufferSize = 64 << 10

// A LineError says what is wrong with a line.
type LineError struct {
	Line int64 // from 1
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// A Reader reads a dump. Its memory is in proportion to the longest line.
type Reader struct {
	// Sequences holds the greatest "last" of each sequence read so far.
	Sequences map[string]uint64

	raw, in *bufio.Reader // the input, and the same as UTF-8
	utf16   bool
	maxLine int
	long    []byte // a line that does not fit in's buffer
	parser  parser
}

// NewReader returns a reader of UTF-8, or of UTF-16 that has a byte order mark.
func NewReader(r io.Reader) *Reader {
	return &Reader{Sequences: make(map[string]uint64), raw: bufio.NewReaderSize(r, bufferSize), maxLine: maxLine}
}

// begin sets up the decoding of the input.
func (d *Reader) begin() error {
	first, err := d.raw.Peek(1)
	d.utf16 = err == nil && first[0] >= 0xfe
	d.in = bufio.NewReaderSize(transform.NewReader(d.raw, unicode.BOMOverride(transform.Nop)), bufferSize)
	return err
}

// Records yields each record, whose bytes last for one step of the loop, and
// gathers the sequences. An error ends it: a [LineError], or one from the input.
func (d *Reader) Records() iter.Seq2[kv.Record, error] {
	return func(yield func(kv.Record, error) bool) {
		for number := int64(1); ; number++ {
			line, readErr := d.readLine()
			last := readErr == io.EOF //nolint:errorlint // a wrapped one is the input's failure
			if readErr != nil && !last {
				yield(kv.Record{}, readErr)
				return
			}
			isRecord, err := d.take(line)
			if err != nil {
				yield(kv.Record{}, &LineError{number, err})
				return
			}
			if isRecord && !yield(d.parser.record(), nil) || last {
				return
			}
		}
	}
}

// readLine returns the next line, or its beginning once that is past the limit.
func (d *Reader) readLine() ([]byte, error) {
	if d.in == nil {
		if err := d.begin(); err != nil {
			return nil, err
		}
	}
	d.long = d.long[:0]
	for {
		part, err := d.in.ReadSlice('\n')
		full := errors.Is(err, bufio.ErrBufferFull)
		if !full && len(d.long) == 0 {
			return part, err
		}
		if len(part) > cap(d.long)-len(d.long) { // append's small steps would leave four times the line in garbage
			d.long = slices.Grow(d.long, len(part)+min(len(d.long), d.maxLine-len(d.long)))
		}
		if d.long = append(d.long, part...); !full {
			return d.long, err
		}
		if len(d.long) > d.maxLine {
			return d.long, nil
		}
	}
}

// take parses a line, and reports whether it holds a record.
func (d *Reader) take(line []byte) (isRecord bool, err error) {
	if len(line) > d.maxLine {
		return false, fmt.Errorf("%w: it is longer than the %d bytes that any record can take", kv.ErrTooLarge, d.maxLine)
	}
	if d.utf16 && bytes.ContainsRune(line, utf8.RuneError) { // all that decoding leaves of a lone surrogate
		return false, errors.New(`invalid UTF-16, or a U+FFFD that is not written as \ufffd`)
	}
	// Files joined end to end have byte order marks in the middle.
	if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
		return false, nil
	}
	p := &d.parser
	if err := p.parse(line); err != nil {
		return false, err
	}
	if !p.has[sequence] {
		return true, nil
	}
	name := string(p.data[sequence])
	if d.Sequences[name] = max(d.Sequences[name], p.last); len(d.Sequences) > kv.MaxSequences {
		return false, fmt.Errorf("%w: more than %d sequences", kv.ErrTooLarge, kv.MaxSequences)
	}
	return false, nil
}
