package tuple

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/boltwork/boltwork/keys"
)

// Why a key cannot be unpacked.
var (
	// ErrMalformed says that the key is not a tuple.
	ErrMalformed = errors.New("malformed tuple")
	// ErrMismatch says that its fields do not fit the destinations.
	ErrMismatch = errors.New("tuple does not match")
)

// Unpack reads the fields of key into the destinations, one for each. A
// destination is a *string, *[]byte, *int, *int64, *uint64, *float64 or
// *time.Time, to suit its field, or nil to pass over the field. Times are in UTC.
// Nothing that it stores shares memory with key.
func Unpack(key []byte, destinations ...any) error {
	n := 0
	for rest := key; len(rest) > 0; n++ {
		f, ok := cut(&rest)
		if !ok {
			return fmt.Errorf("%w: field %d of %s", ErrMalformed, n+1, keys.Quote(key))
		}
		if n < len(destinations) && !f.store(destinations[n]) {
			return fmt.Errorf("%w: field %d of %v cannot be stored in this %T", ErrMismatch, n+1, Key(key), destinations[n])
		}
	}
	if n != len(destinations) {
		return fmt.Errorf("%w: %v has %d fields, not %d", ErrMismatch, Key(key), n, len(destinations))
	}
	return nil
}

// String formats k for people, as in ("order", 7, 0x01ff). It is safe to print
// on a terminal. What is not a tuple is quoted.
func (k Key) String() string {
	var parts []string
	for rest := []byte(k); len(rest) > 0; {
		f, ok := cut(&rest)
		if !ok {
			return keys.Quote(k)
		}
		parts = append(parts, f.String())
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// A field is one element of a tuple, in its only valid form.
type field struct {
	tag  byte
	body []byte // of bytes and text: still escaped, without the end
}

// cut takes a field off the front of a key that is not empty.
func cut(key *[]byte) (f field, ok bool) {
	f.tag = (*key)[0]
	rest, size, end := (*key)[1:], -1, 0
	switch {
	case f.tag == tagBytes, f.tag == tagText:
		size, end = escapedSize(rest), 2
	case f.isInteger():
		size = max(int(f.tag)-tagZero, tagZero-int(f.tag))
	case f.tag == tagFloat:
		size = 8
	case f.tag == tagTime:
		size = 12
	}
	if size < 0 || size > len(rest) {
		return f, false
	}
	f.body, *key = rest[:size], rest[size+end:]
	return f, f.canonical()
}

// escapedSize returns where the end of bytes or text is, or -1.
func escapedSize(data []byte) int {
	for at := 0; ; at += 2 {
		zero := bytes.IndexByte(data[at:], 0)
		switch at += zero; {
		case zero < 0, at+1 == len(data):
			return -1
		case data[at+1] == terminator:
			return at
		case data[at+1] != escaped:
			return -1
		}
	}
}

func (f field) isInteger() bool { return tagZero-8 <= f.tag && f.tag <= tagZero+8 }

func (f field) canonical() bool {
	switch {
	case f.isInteger() && f.tag >= tagZero:
		return sizeOf(f.integer()) == len(f.body)
	case f.isInteger():
		return int64(f.integer()) < 0 && max(sizeOf(^f.integer()), 1) == len(f.body)
	case f.tag == tagFloat:
		return orderedBits(f.float()) == binary.BigEndian.Uint64(f.body)
	case f.tag == tagTime:
		return binary.BigEndian.Uint32(f.body[8:]) < 1e9
	}
	return true
}

// integer returns the number, in two's complement if it is negative.
func (f field) integer() (n uint64) {
	if f.tag < tagZero {
		n = math.MaxUint64
	}
	for _, b := range f.body {
		n = n<<8 | uint64(b)
	}
	return n
}

func (f field) float() float64 {
	n := binary.BigEndian.Uint64(f.body)
	if n&signBit == 0 {
		return math.Float64frombits(^n)
	}
	return math.Float64frombits(n ^ signBit)
}

func (f field) time() time.Time {
	return time.Unix(int64(binary.BigEndian.Uint64(f.body)^signBit), int64(binary.BigEndian.Uint32(f.body[8:]))).UTC()
}

func (f field) bytes() []byte {
	return append([]byte{}, f.text()...)
}

func (f field) text() string { return strings.ReplaceAll(string(f.body), "\x00\xff", "\x00") }

func (f field) store(destination any) bool {
	switch to := destination.(type) {
	case nil:
		return true
	case *string:
		return f.tag == tagText && set(to, f.text())
	case *[]byte:
		return f.tag == tagBytes && set(to, f.bytes())
	case *int:
		n, ok := f.signed()
		return ok && int64(int(n)) == n && set(to, int(n))
	case *int64:
		n, ok := f.signed()
		return ok && set(to, n)
	case *uint64:
		return f.isInteger() && f.tag >= tagZero && set(to, f.integer())
	case *float64:
		return f.tag == tagFloat && set(to, f.float())
	case *time.Time:
		return f.tag == tagTime && set(to, f.time())
	}
	return false
}

func (f field) signed() (n int64, ok bool) {
	if !f.isInteger() {
		return 0, false
	}
	n = int64(f.integer())
	return n, n < 0 == (f.tag < tagZero)
}

func set[T any](to *T, value T) bool {
	if to != nil {
		*to = value
	}
	return to != nil
}

func (f field) String() string {
	switch f.tag {
	case tagBytes:
		return fmt.Sprintf("0x%x", f.text())
	case tagText:
		return strconv.Quote(f.text())
	case tagFloat:
		return strconv.FormatFloat(f.float(), 'e', -1, 64)
	case tagTime:
		return f.time().Format(time.RFC3339Nano)
	}
	if n, ok := f.signed(); ok {
		return strconv.FormatInt(n, 10)
	}
	return strconv.FormatUint(f.integer(), 10)
}
