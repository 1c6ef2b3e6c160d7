package dump

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/boltwork/boltwork/kv"
)

// Incomplete is the last line of a dump that failed. [Reader] refuses it, so
// that the first part of a store is not loaded as if it were all.
const Incomplete = `{"incomplete":"the dump failed here"}` + "\n"

// An Encoder appends lines of a dump, each with its newline. No control
// character is written raw.
type Encoder struct {
	HexKeys   bool // even those that are text
	HexValues bool // the same
	KeysOnly  bool // such lines cannot be loaded
}

// AppendRecord appends the line of a record.
func (e Encoder) AppendRecord(b []byte, r kv.Record) []byte {
	b = appendField(append(b, '{'), "key", r.Key, inHex, e.HexKeys)
	if e.HexValues && !e.KeysOnly {
		b = appendField(append(b, ','), "value", r.Value, inHex, true)
	} else if !e.KeysOnly {
		b = appendField(append(b, ','), "value", r.Value, inBase64, false)
	}
	if !r.Expires.IsZero() {
		b = append(r.Expires.UTC().AppendFormat(append(b, `,"expires":"`...), time.RFC3339Nano), '"')
	}
	return append(b, "}\n"...)
}

// AppendSequence appends the line of a sequence, whose ids so far do not exceed last.
func (Encoder) AppendSequence(b []byte, name string, last uint64) []byte {
	b = appendField(append(b, '{'), "sequence", []byte(name), inHex, false)
	return append(strconv.AppendUint(append(b, `,"last":`...), last, 10), "}\n"...)
}

// AppendRange appends a line with a range's start, and its end if it has one.
// It is for reports: a dump has no such line.
func (e Encoder) AppendRange(b []byte, r kv.Range) []byte {
	if b = appendField(append(b, '{'), "start", r.Start, inHex, e.HexKeys); r.End != nil {
		b = appendField(append(b, ','), "end", r.End, inHex, e.HexKeys)
	}
	return append(b, "}\n"...)
}

// An encoding spells bytes in a JSON string. It is the suffix of the field's name.
type encoding string

const (
	inText   encoding = ""
	inHex    encoding = "_hex"
	inBase64 encoding = "_base64"
)

// appendField appends data as text if it is text and always is false, and
// otherwise in the binary encoding.
func appendField(b []byte, name string, data []byte, binary encoding, always bool) []byte {
	b = append(append(b, '"'), name...)
	if !always {
		if text, ok := appendText(append(b, `":"`...), data); ok {
			return append(text, '"')
		}
	}
	if b = append(append(b, binary...), `":"`...); binary == inHex {
		return append(hex.AppendEncode(b, data), '"')
	}
	return append(base64.StdEncoding.AppendEncode(b, data), '"')
}

// plain marks the bytes that stand for themselves in a JSON string.
var plain = func() (table [256]bool) {
	for c := ' '; c <= '~'; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

var escapes = [...]string{'\t': `\t`, '\n': `\n`, '\r': `\r`, '"': `\"`, '\\': `\\`}

// appendText appends the inside of a JSON string. It reports false if data is
// not UTF-8, or has a control character other than a tab or a line ending.
func appendText(b, data []byte) ([]byte, bool) {
	for {
		n := 0
		for n < len(data) && plain[data[n]] {
			n++
		}
		if b, data = append(b, data[:n]...), data[n:]; len(data) == 0 {
			return b, true
		}
		r, size := utf8.DecodeRune(data)
		switch {
		case int(r) < len(escapes) && escapes[r] != "":
			b = append(b, escapes[r]...)
		case unicode.IsControl(r) || r == utf8.RuneError && size == 1:
			return b, false
		case r == utf8.RuneError || r == '\u2028' || r == '\u2029' || unicode.Is(unicode.Bidi_Control, r):
			b = fmt.Appendf(b, `\u%04x`, r) // these break a line or reorder it on the screen
		default:
			b = append(b, data[:size]...)
		}
		data = data[size:]
	}
}
