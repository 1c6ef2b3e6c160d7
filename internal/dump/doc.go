// Package dump is a store's contents as JSON Lines: exact for any bytes, and
// readable where they are text.
//
//	{"sequence":"orders","last":64}
//	{"key":"greeting","value":"hello"}
//	{"key_hex":"00ff","value_base64":"3q2+7w==","expires":"2030-01-02T03:04:05Z"}
//
// The reader refuses whatever it would otherwise have to guess at or drop. See
// docs/commands.md for the format.
package dump
