package trace

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLineBytes admits the largest event with every byte escaped.
const maxLineBytes = 6*maxEventBytes + frameBytes

// AppendJSON appends e as a JSON object on one line, without a newline. Fields
// that are zero are left out. A key or label that is not UTF-8 is written in
// hexadecimal, under a name that ends in "_hex".
func (e *Event) AppendJSON(b []byte) []byte {
	b = strconv.AppendUint(append(b, `{"n":`...), e.N, 10)
	b = appendNumber(b, `,"time_ns":`, uint64(e.Time))
	b = appendString(b, "kind", e.Kind.String())
	if e.Kind == Start {
		b = appendNumber(b, `,"version":`, version)
	}
	b = appendNumber(b, `,"owner":`, e.Owner)
	b = appendNumber(b, `,"lock":`, e.Lock)
	if e.Kind == StateChange || e.From != NL {
		b = appendString(b, "from", e.From.String())
	}
	if kinds[e.Kind].traits&hasMode != 0 || e.Mode != NL {
		b = appendString(b, "mode", e.Mode.String())
	}
	b = appendNumber(b, `,"seq":`, e.Seq)
	b = e.appendRangeJSON(b)
	b = appendNumber(b, `,"other":`, e.Other)
	b = appendNumber(b, `,"waited_ns":`, uint64(e.Waited))
	if len(e.Cycle) != 0 {
		b = append(appendCycle(append(b, `,"cycle":[`...), e.Cycle), ']')
	}
	if e.Label != "" {
		b = appendString(b, "label", e.Label)
	}
	if names := (e.Flags &^ Single).names(); len(names) != 0 {
		b = append(b, `,"flags":[`...)
		for _, name := range names {
			b = append(strconv.AppendQuote(b, name), ',')
		}
		b[len(b)-1] = ']'
	}
	return append(b, '}')
}

func (e *Event) appendRangeJSON(b []byte) []byte {
	switch {
	case !e.HasRange():
		return b
	case e.Flags&Single != 0:
		return appendString(b, "key", string(e.Start))
	case e.End == nil:
		return appendString(b, "start", string(e.Start))
	}
	return appendString(appendString(b, "start", string(e.Start)), "end", string(e.End))
}

// appendString escapes more than encoding/json does: whatever is not printable,
// since these lines are also read on terminals.
func appendString(b []byte, name, s string) []byte {
	b = append(append(b, `,"`...), name...)
	if !utf8.ValidString(s) {
		return append(hex.AppendEncode(append(b, `_hex":"`...), []byte(s)), '"')
	}
	b = append(b, `":"`...)
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case strconv.IsPrint(r):
			b = utf8.AppendRune(b, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				b = fmt.Appendf(b, `\u%04x`, unit)
			}
		}
	}
	return append(b, '"')
}

// A jsonEvent is one line of the JSON Lines form. Pointers tell a field that is
// absent from one that is zero.
type jsonEvent struct {
	N        *uint64       `json:"n"`
	Time     time.Duration `json:"time_ns"`
	Kind     string        `json:"kind"`
	Version  uint64        `json:"version"`
	Owner    uint64        `json:"owner"`
	Lock     uint64        `json:"lock"`
	From     string        `json:"from"`
	Mode     string        `json:"mode"`
	Seq      uint64        `json:"seq"`
	Key      *string       `json:"key"`
	KeyHex   *string       `json:"key_hex"`
	Start    *string       `json:"start"`
	StartHex *string       `json:"start_hex"`
	End      *string       `json:"end"`
	EndHex   *string       `json:"end_hex"`
	Other    uint64        `json:"other"`
	Waited   time.Duration `json:"waited_ns"`
	Cycle    []uint64      `json:"cycle"`
	Label    *string       `json:"label"`
	LabelHex *string       `json:"label_hex"`
	Flags    []string      `json:"flags"`
}

// A jsonDecoder reads the JSON Lines form.
type jsonDecoder struct {
	lines   *bufio.Scanner
	line    int
	n       uint64 // of the next event, if its line does not say
	started bool   // an event has been read, so the input is a trace
}

func newJSONDecoder(r io.Reader) *jsonDecoder {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, frameBytes), maxLineBytes)
	return &jsonDecoder{lines: lines}
}

func (d *jsonDecoder) place() string { return fmt.Sprintf("line %d", d.line) }

func (d *jsonDecoder) next(e *Event) error {
	for d.lines.Scan() {
		d.line++
		if line := bytes.TrimSpace(d.lines.Bytes()); len(line) != 0 {
			return d.decode(line, e)
		}
	}
	switch err := d.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		d.line++
		return d.reject(errors.New("too long for an event"))
	case err != nil:
		return err
	case !d.started:
		return fmt.Errorf("%w: it is blank", ErrNotTrace)
	}
	return io.EOF
}

func (d *jsonDecoder) reject(why error) error {
	category := ErrNotTrace
	if d.started {
		category = ErrDamaged
	}
	return fmt.Errorf("%w: %s: %w", category, d.place(), why)
}

func (d *jsonDecoder) decode(line []byte, e *Event) error {
	if line[0] != '{' {
		return d.reject(errors.New("expected a JSON object, one event to a line"))
	}
	var j jsonEvent
	var mistyped *json.UnmarshalTypeError
	err := json.Unmarshal(line, &j)
	switch {
	case j.Version > version:
		return versionError(j.Version)
	case errors.As(err, &mistyped):
		return d.reject(fmt.Errorf("%q cannot be a JSON %.40s", mistyped.Field, mistyped.Value))
	case err != nil && d.lines.Err() != nil:
		return d.lines.Err()
	case err != nil && d.started && !json.Valid(line) && line[len(line)-1] != '}' && !d.lines.Scan():
		return fmt.Errorf("%w: it stops within %s", ErrCut, d.place())
	case err != nil:
		return d.reject(fmt.Errorf("expected one event to a line: %w", err))
	case !utf8.Valid(line):
		return d.reject(errors.New("the text is not UTF-8"))
	}
	if j.N != nil {
		d.n = *j.N
	}
	*e = Event{N: d.n, Time: j.Time, Owner: j.Owner, Lock: j.Lock, Other: j.Other, Seq: j.Seq, Waited: j.Waited}
	if err := j.parseNames(e); err != nil {
		return d.reject(err)
	}
	if err := j.parseBytes(e); err != nil {
		return d.reject(err)
	}
	if len(j.Cycle) != 0 {
		e.Cycle = j.Cycle
	}
	d.n++
	d.started = true
	return nil
}

func (j *jsonEvent) parseNames(e *Event) (err error) {
	if j.Kind == "" {
		return errors.New(`the object has no "kind"`)
	}
	if e.Kind, err = ParseKind(j.Kind); err != nil {
		return err
	}
	if e.Mode, err = parseMode("mode", j.Mode, kinds[e.Kind].traits&hasMode != 0); err != nil {
		return err
	}
	if e.From, err = parseMode("from", j.From, e.Kind == StateChange); err != nil {
		return err
	}
	for _, name := range j.Flags {
		bit := indexFold(flagNames, name)
		if bit < 0 {
			return fmt.Errorf("unknown flag %.40q", name)
		}
		e.Flags |= 1 << bit
	}
	return nil
}

func parseMode(field, name string, required bool) (Mode, error) {
	if name == "" && !required {
		return NL, nil
	}
	mode := indexFold(modeNames, name)
	if mode < 0 {
		return NL, fmt.Errorf("%q is %.40q, not NL, SH or EX", field, name)
	}
	return Mode(mode), nil
}

func (j *jsonEvent) parseBytes(e *Event) error {
	var err error
	field := func(name string, text, hexText *string) []byte {
		switch {
		case text != nil && hexText != nil:
			err = fmt.Errorf("both %s and %s_hex are given", name, name)
		case text != nil:
			return []byte(*text)
		case hexText != nil:
			b, hexErr := hex.AppendDecode([]byte{}, []byte(*hexText))
			if hexErr != nil {
				err = fmt.Errorf("%s_hex: %w", name, hexErr)
			}
			return b
		}
		return nil
	}
	e.Start, e.End = field("start", j.Start, j.StartHex), field("end", j.End, j.EndHex)
	e.Label = string(field("label", j.Label, j.LabelHex))
	key := field("key", j.Key, j.KeyHex)
	switch {
	case err != nil:
		return err
	case key != nil && (e.Start != nil || e.End != nil):
		return errors.New("both a key and a range are given")
	case key != nil:
		e.Start, e.Flags = key, e.Flags|Single
	case e.Start == nil && e.HasRange():
		return fmt.Errorf(`%s has neither "key" nor "start"`, e.Kind)
	}
	return nil
}
