package main

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// isTerminal is a variable so that tests can play one.
var isTerminal = func(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// tell writes a line for a person to standard error.
func tell(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln(printable(fmt.Sprintf(format, args...)))
}

// printable escapes what a terminal would act on or not show, except for
// newlines and tabs.
func printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == '\n' || r == '\t' || shows(r) {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

func shows(r rune) bool { return r != utf8.RuneError && strconv.IsPrint(r) }

// appendColumn appends a key or a value as part of a line. It is quoted as in Go
// unless it can be read back as it stands.
func appendColumn(b, data []byte, inHex bool) []byte {
	switch {
	case inHex:
		return hex.AppendEncode(b, data)
	case len(data) == 0 || data[0] == '"' || len(bytes.Trim(data, " ")) < len(data) || !allShows(data):
		return strconv.AppendQuote(b, string(data))
	}
	return append(b, data...)
}

func allShows(data []byte) bool {
	for i, c := range data {
		if c < ' ' || c > '~' {
			return !bytes.ContainsFunc(data[i:], func(r rune) bool { return !shows(r) })
		}
	}
	return true
}

// printJSON writes a report as one line, with every control character escaped.
func printJSON[T any](w io.Writer, report T) error {
	data, err := json.Marshal(report)
	if err != nil {
		return err
	}
	var line []byte
	for _, r := range string(data) {
		if r > 0xffff || strconv.IsPrint(r) {
			line = utf8.AppendRune(line, r)
		} else {
			line = fmt.Appendf(line, `\u%04x`, r)
		}
	}
	_, err = w.Write(append(line, '\n'))
	return err
}

// count returns a phrase such as "1 key" or "12,000 keys".
func count[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
