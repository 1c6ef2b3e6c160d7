// Package tuple builds keys from several fields, so that the keys sort as the
// fields do: by the first, then by the second, and so on. A tuple sorts before
// every longer one that it begins.
//
//	key := tuple.New().Text("order").Int(customer).Time(placed)
//
// A [Key] is a []byte, and goes straight into Get or Put. [Key.Range] holds every
// tuple that begins with its fields, and [Unpack] reads the fields back.
//
// # Format
//
// A field is a tag and a body. Fields of different types sort by their tags, in
// the order below. The format is stable: keys may be stored.
//
//	0x01        bytes; each 0x00 is written as 0x00 0xff, and 0x00 0x01 ends them
//	0x02        text, likewise
//	0x10..0x17  a negative integer, in 8..1 bytes: the low bytes of its two's complement
//	0x18        zero
//	0x19..0x20  a positive integer, in 1..8 bytes
//	0x30        a float: its IEEE 754 bits with the sign flipped, or all of them if it is negative
//	0x40        a time: Unix seconds in 8 bytes with the sign flipped, nanoseconds in 4
//
// Numbers are big-endian. Each value has exactly one form, and no field is a
// prefix of another.
package tuple
