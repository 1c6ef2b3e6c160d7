// Package archive is the format of a backup: a stream of batches in which
// nothing can be changed, lost, repeated or moved unnoticed.
//
//	stream  "BWBACKUP" | version (4) | crc (4) | frame... | a frame with no batch
//	frame   length (4) | crc (4) | batch | crc (4)
//
// Numbers are little-endian. Each crc is the CRC-32C of all that precedes it in
// the stream, other crcs aside, so a length is verified before it is used.
package archive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/internal/damage"
)

// Version is the version of the format.
const Version = 1

const (
	magic     = "BWBACKUP"
	frameSize = 256 << 10
	maxFrame  = frameSize + batch.MaxKeySize + batch.MaxValueSize + 32
)

// ErrVersion reports a backup in another version of the format.
var ErrVersion = errors.New("backup has another format version")

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A Writer writes a stream.
type Writer struct {
	w     io.Writer
	crc   uint32
	head  []byte // to go before the next frame
	batch []byte
}

// NewWriter starts a stream on w.
func NewWriter(w io.Writer) *Writer {
	out := &Writer{w: w}
	out.head = out.sealed(le.AppendUint32([]byte(magic), Version))
	return out
}

func (w *Writer) sealed(b []byte) []byte {
	w.crc = crc32.Update(w.crc, castagnoli, b)
	return le.AppendUint32(b, w.crc)
}

// Add appends op to the stream.
func (w *Writer) Add(op *batch.Op) error {
	if w.batch = batch.Append(w.batch, op); len(w.batch) < frameSize {
		return nil
	}
	return w.flush()
}

func (w *Writer) flush() error {
	head := append(w.head, w.sealed(le.AppendUint32(nil, uint32(len(w.batch))))...) //nolint:gocritic // w.head is dropped
	body := w.sealed(w.batch)
	w.head, w.batch = nil, body[:0]
	if _, err := w.w.Write(head); err != nil {
		return err
	}
	_, err := w.w.Write(body)
	return err
}

// Finish ends the stream.
func (w *Writer) Finish() error {
	if len(w.batch) > 0 {
		if err := w.flush(); err != nil {
			return err
		}
	}
	return w.flush()
}

// A Reader reads a stream.
type Reader struct {
	r      io.Reader
	crc    uint32
	offset int64
	buffer bytes.Buffer
}

// NewReader reads the start of a stream.
func NewReader(r io.Reader) (*Reader, error) {
	in := &Reader{r: r}
	head, err := in.read(len(magic) + 4)
	var bad *damage.Error
	switch seen := in.buffer.Bytes(); {
	case errors.As(err, &bad) && (len(seen) == 0 || !bytes.HasPrefix([]byte(magic), seen[:min(len(seen), len(magic))])),
		err == nil && string(head[:len(magic)]) != magic:
		return nil, in.damaged("it is not a Boltwork backup")
	case err != nil:
		return nil, err
	}
	if v := le.Uint32(head[len(magic):]); v != Version {
		return nil, fmt.Errorf("%w, %d: this program reads version %d", ErrVersion, v, Version)
	}
	return in, nil
}

func (r *Reader) damaged(reason string) error {
	return &damage.Error{Path: "backup", Offset: r.offset, Reason: reason, Stream: true}
}

// read returns the next n bytes, once their crc has verified.
func (r *Reader) read(n int) ([]byte, error) {
	r.buffer.Reset()
	if _, err := io.CopyN(&r.buffer, r.r, int64(n)+4); errors.Is(err, io.EOF) {
		return nil, r.damaged("it is cut short")
	} else if err != nil {
		return nil, err
	}
	b := r.buffer.Bytes()
	if r.crc = crc32.Update(r.crc, castagnoli, b[:n]); r.crc != le.Uint32(b[n:]) {
		return nil, r.damaged("it fails its checksum")
	}
	r.offset += int64(len(b))
	return b[:n], nil
}

// Next returns the following batch, which is good until the next call. It
// returns io.EOF only at the end of a whole stream.
func (r *Reader) Next() (batch.Reader, error) {
	b, err := r.read(4)
	if err != nil {
		return nil, err
	}
	length := le.Uint32(b)
	if length > maxFrame {
		return nil, r.damaged("a frame is too long")
	}
	if b, err = r.read(int(length)); err != nil {
		return nil, err
	}
	if length == 0 {
		if _, err = io.ReadFull(r.r, make([]byte, 1)); err == nil {
			err = r.damaged("something follows its end")
		}
		return nil, err
	}
	if err := batch.Validate(b); err != nil {
		return nil, r.damaged(err.Error())
	}
	return b, nil
}
