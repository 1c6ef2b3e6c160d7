package dump

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/kv"
)

// A field is something that a line may give once, in any one encoding.
type field int

const (
	key field = iota
	value
	sequence
	expires
	last
	fieldCount
)

var (
	fieldNames = [fieldCount]string{"key", "value", "sequence", "expires", "last"}
	sizeLimits = [...]int{key: kv.MaxKeySize, value: kv.MaxValueSize, sequence: kv.MaxSequenceNameSize}
)

type spelling struct {
	field    field
	encoding encoding
}

var spellings = map[string]spelling{
	"key": {key, inText}, "key_hex": {key, inHex}, "key_base64": {key, inBase64},
	"value": {value, inText}, "value_hex": {value, inHex}, "value_base64": {value, inBase64},
	"sequence": {sequence, inText}, "sequence_hex": {sequence, inHex}, "sequence_base64": {sequence, inBase64},
	"expires": {field: expires}, "last": {field: last},
}

// A parser holds the fields of one line, in memory that it uses again for the next.
type parser struct {
	has     [fieldCount]bool
	data    [len(sizeLimits)][]byte
	expires time.Time
	last    uint64

	line    bytes.Buffer // which the decoder reads without a copy
	decoder jsontext.Decoder
	scratch []byte
}

func (p *parser) record() kv.Record {
	return kv.Record{Key: p.data[key], Value: p.data[value], Expires: p.expires}
}

// parse reads a line that is not blank.
func (p *parser) parse(line []byte) error {
	p.has, p.expires = [fieldCount]bool{}, time.Time{}
	if line[0] != '{' {
		return notAnObject(line)
	}
	p.line = *bytes.NewBuffer(line)
	p.decoder.Reset(&p.line, jsontext.AllowDuplicateNames(true)) // has finds them, in any encoding
	if err := p.readObject(); err != nil {
		return explain(err, line)
	}
	if rest := line[p.decoder.InputOffset():]; len(rest) > 0 {
		return fmt.Errorf("%s follows the object; each object needs a line to itself, ended by LF or CRLF", keys.Quote(rest))
	}
	return p.checkComplete()
}

func notAnObject(line []byte) error {
	switch {
	case line[0] == '[':
		return errors.New("a JSON array, where one object to a line is needed (jq -c '.[]' converts it)")
	case bytes.IndexByte(line, 0) >= 0:
		return errors.New("not UTF-8 text; a backup needs boltwork restore, and a bbolt file boltwork import-bolt")
	}
	return fmt.Errorf(`%s is not a JSON object such as {"key":"k","value":"v"}`, keys.Quote(line))
}

// explain words an error of the tokenizer for whoever must mend the line.
func explain(err error, line []byte) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the object does not end on this line: it is cut short, or spread over lines (jq -c . joins them)")
	case ok:
		return fmt.Errorf("bad JSON at %s: %w", keys.Quote(line[min(syntax.ByteOffset, int64(len(line))):]), syntax.Err)
	}
	return err
}

func (p *parser) readObject() error {
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	for p.decoder.PeekKind() != '}' {
		if err := p.readField(); err != nil {
			return err
		}
	}
	_, err := p.decoder.ReadToken()
	return err
}

func (p *parser) readField() error {
	raw, err := p.decoder.ReadValue()
	if err != nil {
		return err
	}
	name, err := p.unquote(raw)
	if err != nil {
		return err
	}
	s, known := spellings[string(name)]
	switch {
	case string(name) == "incomplete":
		return errors.New("the dump that wrote this input failed here, so records are missing")
	case !known:
		return fmt.Errorf("unknown field %s; a record has key, value and expires, and key and value may end in _hex or _base64", keys.Quote(name))
	case p.has[s.field]:
		return fmt.Errorf("%q is given twice", fieldNames[s.field])
	}
	p.has[s.field] = true
	if raw, err = p.decoder.ReadValue(); err != nil {
		return err
	}
	if err := p.set(s, raw); err != nil {
		return fmt.Errorf(`"%s%s": %w`, fieldNames[s.field], s.encoding, err)
	}
	return nil
}

// unquote returns the contents of a valid JSON string, until the next call.
func (p *parser) unquote(raw jsontext.Value) (_ []byte, err error) {
	text := raw[1 : len(raw)-1]
	if bytes.IndexByte(text, '\\') < 0 {
		return text, nil
	}
	// Values that are themselves JSON are full of short escapes. This loop spares
	// them the second validation that AppendUnquote would make.
	out, n := slices.Grow(p.scratch[:0], len(text))[:len(text)], 0
	for i := 0; i < len(text); i, n = i+1, n+1 {
		if out[n] = text[i]; text[i] == '\\' {
			i++
			if out[n] = unescaped[text[i]]; text[i] == 'u' {
				p.scratch, err = jsontext.AppendUnquote(out[:0], raw)
				return p.scratch, err
			}
		}
	}
	p.scratch = out[:n]
	return p.scratch, nil
}

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (p *parser) set(s spelling, raw jsontext.Value) (err error) {
	switch {
	case s.field == last:
		if p.last, err = strconv.ParseUint(string(raw), 10, 63); err != nil {
			return fmt.Errorf("%s is not a plain whole number below 2^63", keys.Quote(raw))
		}
		return nil
	case s.field == expires && raw.Kind() == 'n':
		return nil
	case raw.Kind() != '"':
		return fmt.Errorf("it must be a JSON string, not %s", keys.Quote(raw))
	}
	text, err := p.unquote(raw)
	if err != nil {
		return err
	}
	if s.field == expires {
		return p.setExpires(text)
	}
	p.data[s.field], err = s.encoding.appendDecode(p.data[s.field][:0], text)
	if size, limit := len(p.data[s.field]), sizeLimits[s.field]; err == nil && size > limit {
		return fmt.Errorf("%w: %d bytes; the limit is %d", kv.ErrTooLarge, size, limit)
	}
	return err
}

// setExpires allows the space and the lower case that RFC 3339 does and Go does not.
func (p *parser) setExpires(text []byte) error {
	if p.expires.UnmarshalText(text) != nil && p.expires.UnmarshalText(bytes.ToUpper(bytes.Replace(text, []byte(" "), []byte("T"), 1))) != nil {
		return fmt.Errorf("%s is not a time with a zone, such as 2030-01-02T03:04:05Z or 2030-01-02T05:04:05+02:00", keys.Quote(text))
	}
	return nil
}

var strictBase64 = base64.StdEncoding.Strict()

func (e encoding) appendDecode(b, text []byte) ([]byte, error) {
	switch e {
	case inHex:
		return hex.AppendDecode(b, text)
	case inBase64:
		return strictBase64.AppendDecode(b, text)
	}
	return append(b, text...), nil
}

// checkComplete requires all the fields of a record or of a sequence, and no mix.
func (p *parser) checkComplete() error {
	needed := [2]field{key, value}
	if p.has[sequence] || p.has[last] {
		if p.has[key] || p.has[value] || p.has[expires] {
			return errors.New(`"sequence" and "last" need a line apart from any record`)
		}
		needed = [2]field{sequence, last}
	}
	for _, f := range needed {
		if !p.has[f] {
			return fmt.Errorf("%q is missing", fieldNames[f])
		}
	}
	return nil
}
