package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
)

// A segment is a header, then one frame for each group, then leftovers: zeros,
// or frames from the file's last use, which had another salt. Numbers are
// little-endian.
//
//	header  magic (8) | log id (16) | number (8) | salt (8) | size (8) | crc (4)
//	frame   salt (8) | first seq (8) | synced (8) | length (4) | body crc (4) | crc (4) | body
//	body    { record length (uvarint) | record }...
//
// A frame's crc also covers its offset. synced is how much of the segment was
// durable when the frame was written. A frame with no body is a seal: it says
// that the next segment exists.
const (
	magic           = "BWLOG\x00\x00\x01"
	headerSize      = 52
	frameHeaderSize = 36
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// An ID tells a log's segments from those of any other.
type ID [16]byte

type header struct {
	id     ID
	number uint64
	salt   uint64
	size   int64 // the file is at least this long
}

func (h header) encode() []byte {
	b := append([]byte(magic), h.id[:]...)
	b = le.AppendUint64(b, h.number)
	b = le.AppendUint64(b, h.salt)
	b = le.AppendUint64(b, uint64(h.size))
	return le.AppendUint32(b, checksum(b))
}

func decodeHeader(b []byte) (header, error) {
	if len(b) < headerSize || !bytes.HasPrefix(b, []byte(magic)) {
		return header{}, errors.New("not a log segment")
	}
	if checksum(b[:headerSize-4]) != le.Uint32(b[headerSize-4:]) {
		return header{}, errors.New("segment header fails its checksum")
	}
	return header{id: ID(b[8:24]), number: le.Uint64(b[24:]), salt: le.Uint64(b[32:]), size: int64(le.Uint64(b[40:]))}, nil
}

type frame struct {
	first  uint64
	synced int64
	body   []byte
}

// finishFrame fills in the header of b, a frame that is to lie at offset.
func finishFrame(b []byte, salt, first uint64, offset, synced int64) {
	le.PutUint64(b, salt)
	le.PutUint64(b[8:], first)
	le.PutUint64(b[16:], uint64(synced))
	le.PutUint32(b[24:], uint32(len(b)-frameHeaderSize))
	le.PutUint32(b[28:], checksum(b[frameHeaderSize:]))
	le.PutUint32(b[32:], frameChecksum(b, offset))
}

func frameChecksum(b []byte, offset int64) uint32 {
	return crc32.Update(uint32(offset), castagnoli, b[:frameHeaderSize-4])
}

// decodeFrame reads the frame at offset. With a good header and a bad body,
// the result has its numbers and a nil body.
func decodeFrame(segment []byte, salt uint64, offset int) (f frame, headerOK bool) {
	b := segment[offset:]
	if len(b) < frameHeaderSize || le.Uint64(b) != salt || le.Uint32(b[32:]) != frameChecksum(b, int64(offset)) {
		return frame{}, false
	}
	f = frame{first: le.Uint64(b[8:]), synced: int64(le.Uint64(b[16:]))}
	body, length := b[frameHeaderSize:], le.Uint32(b[24:])
	if uint64(length) <= uint64(len(body)) && checksum(body[:length]) == le.Uint32(b[28:]) {
		f.body = body[:length]
	}
	return f, true
}

// laterFrames yields the offset of each good frame header after offset.
func laterFrames(segment []byte, salt uint64, offset int) func(func(int, frame) bool) {
	return func(yield func(int, frame) bool) {
		marker := le.AppendUint64(nil, salt)
		for at := offset + 1; at < len(segment); at++ {
			i := bytes.Index(segment[at:], marker)
			if i < 0 {
				return
			}
			at += i
			if f, ok := decodeFrame(segment, salt, at); ok && !yield(at, f) {
				return
			}
		}
	}
}

// nextRecord splits the first record off a frame's body.
func nextRecord(body []byte) (record, rest []byte, ok bool) {
	length, n := binary.Uvarint(body)
	if n <= 0 || length > uint64(len(body)-n) {
		return nil, nil, false
	}
	return body[n : n+int(length)], body[n+int(length):], true
}

const suffix = ".log"

func segmentName(number uint64) string { return fmt.Sprintf("%08d%s", number, suffix) }

// ParseName returns the number of the segment with this file name.
func ParseName(name string) (number uint64, ok bool) {
	number, err := strconv.ParseUint(strings.TrimSuffix(name, suffix), 10, 64)
	return number, err == nil && name == segmentName(number)
}
