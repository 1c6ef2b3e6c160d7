package kvraft

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/boltwork/boltwork/kv"
)

// An entry's index is in its key. Its value is, with big-endian numbers:
//
//	0        1      2      10        18            22                  26
//	| format | type | term | seconds | nanoseconds | extensions' length | extensions | data |
//
// The time is AppendedAt, from 1970. The store has the checksum.
const (
	entryFormat     = 1
	entryHeaderSize = 26
)

var be = binary.BigEndian

func appendEntry(b []byte, e *raft.Log) []byte {
	b = append(b, entryFormat, byte(e.Type))
	b = be.AppendUint64(b, e.Term)
	b = be.AppendUint64(b, uint64(e.AppendedAt.Unix()))
	b = be.AppendUint32(b, uint32(e.AppendedAt.Nanosecond()))
	b = be.AppendUint32(b, uint32(len(e.Extensions)))
	return append(append(b, e.Extensions...), e.Data...)
}

// decodeEntry returns an entry that shares b's memory. Its time is in UTC.
func decodeEntry(index uint64, b []byte) (raft.Log, error) {
	if len(b) > 0 && b[0] != entryFormat {
		return raft.Log{}, fmt.Errorf("%w: log entry %d has format %d", kv.ErrFormat, index, b[0])
	}
	if len(b) < entryHeaderSize || be.Uint32(b[18:]) >= 1e9 || int64(be.Uint32(b[22:])) > int64(len(b)-entryHeaderSize) {
		return raft.Log{}, fmt.Errorf("%w: log entry %d is malformed", kv.ErrCorrupt, index)
	}
	e := raft.Log{
		Index:      index,
		Type:       raft.LogType(b[1]),
		Term:       be.Uint64(b[2:]),
		AppendedAt: time.Unix(int64(be.Uint64(b[10:])), int64(be.Uint32(b[18:]))).UTC(),
	}
	n, body := int(be.Uint32(b[22:])), b[entryHeaderSize:]
	if n > 0 {
		e.Extensions = body[:n:n]
	}
	if n < len(body) {
		e.Data = body[n:]
	}
	return e, nil
}

// decodeUint64 reads the number that what names.
func decodeUint64(what string, b []byte) (uint64, error) {
	if len(b) != 8 {
		return 0, fmt.Errorf("%w: %s has %d bytes, not the 8 of a number", kv.ErrCorrupt, what, len(b))
	}
	return be.Uint64(b), nil
}
