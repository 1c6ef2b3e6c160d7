package main

import (
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/kv"
)

// spelling says how keys and values are written, in arguments and in output.
type spelling struct{ hexKeys, hexValues bool }

func (s *spelling) addKeyFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&s.hexKeys, "hex", "x", false, "keys are in hexadecimal")
}

func (s *spelling) addFlags(cmd *cobra.Command) {
	s.addKeyFlag(cmd)
	cmd.Flags().BoolVar(&s.hexValues, "hex-values", false, "values are in hexadecimal")
}

// key returns the key that an argument spells.
func (s *spelling) key(name, arg string) ([]byte, error) {
	key, err := decodeArgument(name, []byte(arg), s.hexKeys)
	if len(key) > kv.MaxKeySize {
		return nil, fmt.Errorf("%s has %d bytes; the limit is %d", name, len(key), kv.MaxKeySize)
	}
	return key, err
}

// decodeArgument never returns a nil slice, which as a range's end has no bound.
func decodeArgument(name string, arg []byte, inHex bool) ([]byte, error) {
	if !inHex {
		return append([]byte{}, arg...), nil
	}
	data, err := hex.AppendDecode([]byte{}, arg)
	if err != nil {
		return nil, fmt.Errorf("%s %s is not pairs of hexadecimal digits", name, keys.Quote(arg))
	}
	return data, nil
}

// A boundFlag narrows a range of keys.
type boundFlag struct {
	name, usage string
	toRange     func([]byte) kv.Range
}

var boundFlags = []boundFlag{
	{"prefix", "only keys that begin with this `key`", kv.Prefix},
	{"start", "only this `key` and later ones", func(key []byte) kv.Range { return kv.Between(key, nil) }},
	{"end", "only keys before this `key`", func(key []byte) kv.Range { return kv.Between(nil, key) }},
}

func addRangeFlags(cmd *cobra.Command) {
	for _, f := range boundFlags {
		cmd.Flags().String(f.name, "", f.usage)
	}
}

// withinFlags returns the keys that are within all of the bounds, and whether any
// was given.
func withinFlags(cmd *cobra.Command, bounds []boundFlag, decode func(name, arg string) ([]byte, error)) (r kv.Range, given bool, err error) {
	for _, f := range bounds {
		if flag := cmd.Flag(f.name); flag.Changed {
			key, err := decode("--"+f.name, flag.Value.String())
			if err != nil {
				return r, true, err
			}
			r, given = r.Intersect(f.toRange(key)), true
		}
	}
	return r, given, nil
}

// keyRange is withinFlags for those of addRangeFlags.
func (s *spelling) keyRange(cmd *cobra.Command) (r kv.Range, given bool, err error) {
	if r, given, err = withinFlags(cmd, boundFlags, s.key); err == nil && r.Validate() != nil {
		err = errors.New("no key can be within all of --prefix, --start and --end; --start is the lower bound")
	}
	return r, given, err
}
