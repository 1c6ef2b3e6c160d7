package digest

import (
	"fmt"
	"strconv"
	"unicode/utf8"
)

// maxShownBytes bounds a key or a label in a table.
const maxShownBytes = 120

func quote(s string) string {
	quote := strconv.Quote
	if !utf8.ValidString(s) {
		quote = strconv.QuoteToASCII // binary keys spell letters only by chance
	}
	if len(s) > maxShownBytes {
		return quote(s[:maxShownBytes]) + "..."
	}
	return quote(s)
}

// String formats r for people: quoted, escaped and shortened.
func (r Range) String() string {
	switch r.shape {
	case single:
		return quote(r.Start)
	case bounded:
		return fmt.Sprintf("[%s, %s)", quote(r.Start), quote(r.End))
	case unbounded:
		return fmt.Sprintf("[%s, end)", quote(r.Start))
	default:
		return "(unknown)"
	}
}

// QuoteLabel formats a label as [Range.String] does a key.
func QuoteLabel(label string) string {
	if label == "" {
		return "(no label)"
	}
	return quote(label)
}

// Name identifies the party's transaction for people.
func (p Party) Name() string {
	if p.Owner == 0 {
		return "(unknown)"
	}
	return fmt.Sprintf("%d %s", p.Owner, QuoteLabel(p.Label))
}
