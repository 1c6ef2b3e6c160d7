// Package keys is the arithmetic of ordered byte strings: half-open ranges,
// and how a list of boundaries cuts a range into pieces.
//
// Keys compare as [bytes.Compare] does. Any bytes are a key; the empty key is
// the least one.
package keys
