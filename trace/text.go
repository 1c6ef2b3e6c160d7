package trace

import (
	"fmt"
	"strconv"
	"time"
)

// String returns the line that [Event.AppendLine] makes.
func (e *Event) String() string { return string(e.AppendLine(nil)) }

// AppendLine appends e as one line for people and for grep, without a newline:
//
//	41 0.000012345 promote owner=7 lock=3 mode=SH flags=l,first
//
// The columns are N, Time in seconds, the kind and its fields. Keys and labels
// are quoted as in Go, so the line is safe to show on a terminal.
func (e *Event) AppendLine(b []byte) []byte {
	b = fmt.Appendf(b, "%d %d.%09d %s", e.N, int64(e.Time/time.Second), int64(e.Time%time.Second), e.Kind)
	b = appendNumber(b, " owner=", e.Owner)
	b = appendNumber(b, " lock=", e.Lock)
	if e.Kind == StateChange {
		b = append(append(b, " from="...), e.From.String()...)
	}
	if kinds[e.Kind].traits&hasMode != 0 {
		b = append(append(b, " mode="...), e.Mode.String()...)
	}
	b = appendNumber(b, " seq=", e.Seq)
	b = e.appendRangeText(b)
	if e.Kind == Start && e.Other != 0 {
		b = time.Unix(0, int64(e.Other)).UTC().AppendFormat(append(b, " at="...), time.RFC3339Nano)
	} else if e.Other != 0 {
		b = appendNumber(append(append(b, ' '), otherName(e.Kind)...), "=", e.Other)
	}
	if e.Waited != 0 {
		b = append(append(b, " waited="...), e.Waited.String()...)
	}
	if len(e.Cycle) != 0 {
		b = appendCycle(append(b, " cycle="...), e.Cycle)
	}
	if e.Label != "" {
		b = strconv.AppendQuote(append(b, " label="...), e.Label)
	}
	if flags := e.Flags &^ Single; flags != 0 {
		b = append(append(b, " flags="...), flags.String()...)
	}
	return b
}

func (e *Event) appendRangeText(b []byte) []byte {
	switch {
	case !e.HasRange():
		return b
	case e.Flags&Single != 0:
		return strconv.AppendQuote(append(b, " key="...), string(e.Start))
	}
	b = strconv.AppendQuote(append(b, " start="...), string(e.Start))
	if e.End != nil {
		b = strconv.AppendQuote(append(b, " end="...), string(e.End))
	}
	return b
}

// otherName says what Other means in events of kind k.
func otherName(k Kind) string {
	switch k {
	case Wait:
		return "blocker"
	case ShardWrite:
		return "shard"
	case Split, Merge:
		return "shards"
	case Lost:
		return "count"
	default:
		return "other"
	}
}

// appendNumber appends a field unless it is zero.
func appendNumber(b []byte, prefix string, v uint64) []byte {
	if v == 0 {
		return b
	}
	return strconv.AppendUint(append(b, prefix...), v, 10)
}

func appendCycle(b []byte, cycle []uint64) []byte {
	for i, owner := range cycle {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendUint(b, owner, 10)
	}
	return b
}
