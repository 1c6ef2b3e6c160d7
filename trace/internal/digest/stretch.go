package digest

import "slices"

// maxStretches bounds what is remembered of an owner that locks many ranges.
const maxStretches = 16

// stretches are the last ranges that an owner acquired, with neighbours joined.
// A scan locks a piece at a time, but people know it by its whole range.
type stretches []Range

func (s *stretches) add(r Range) {
	if r.shape != bounded && r.shape != unbounded {
		return
	}
	for i, old := range slices.Backward(*s) {
		switch {
		case old.shape == bounded && old.End == r.Start:
			(*s)[i].End, (*s)[i].shape = r.End, r.shape
			return
		case r.shape == bounded && r.End == old.Start:
			(*s)[i].Start = r.Start
			return
		}
	}
	*s = append((*s)[max(0, len(*s)+1-maxStretches):], r)
}

// around returns the stretch that piece is a part of, or else piece.
func (s stretches) around(piece Range) Range {
	for _, r := range s {
		if r.Start <= piece.Start && (r.shape == unbounded && piece.shape >= bounded || piece.shape == bounded && piece.End <= r.End) {
			return r
		}
	}
	return piece
}
