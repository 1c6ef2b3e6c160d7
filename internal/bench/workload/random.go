package workload

import (
	"math"
	"math/bits"
)

// A random is a generator small enough to be inlined into a step.
type random uint64

func (r *random) next() uint64 {
	*r += 0x9e3779b97f4a7c15
	return scramble(uint64(*r))
}

// below returns a number in [0, n).
func (r *random) below(n int) int {
	hi, _ := bits.Mul64(r.next(), uint64(n))
	return int(hi)
}

// A shuffle is a fixed, random-looking order of [0, n) that takes no memory.
type shuffle struct {
	n, mask uint64
	half    uint
}

func newShuffle(n uint64) shuffle {
	width := uint(bits.Len64(n - 1))
	return shuffle{n: n, mask: 1<<width - 1, half: (width + 1) / 2}
}

// at permutes the next power of two, and goes on until it is back below n.
func (s shuffle) at(i uint64) uint64 {
	for {
		for range 3 {
			i = (i*0xd6e8feb86659fd93 + 0x9e3779b97f4a7c15) & s.mask
			i ^= i >> (s.half & 63)
		}
		if i < s.n {
			return i
		}
	}
}

func (s shuffle) index(i int) int { return int(s.at(uint64(i))) }

const quantileBits = 12

// A chooser picks among n records, each with a chance in proportion to
// 1/rank^skew (Zipf's law). It interpolates in a table of quantiles, since a
// call to math.Pow would cost a tenth of a fast read.
type chooser struct {
	order     shuffle
	quantiles []float64 // nil if all records are equally likely
}

func newChooser(n int, skew float64) chooser {
	c := chooser{order: newShuffle(uint64(n))}
	if skew == 0 {
		return c
	}
	// Ranks within 0.1% of one another are treated as equally likely.
	edges, sums := []float64{0}, []float64{0}
	for rank := 0; rank < n; {
		width := min(1+rank/1024, n-rank)
		weight := float64(width) * math.Pow(float64(rank)+float64(width+1)/2, -skew)
		rank += width
		edges, sums = append(edges, float64(rank)), append(sums, sums[len(sums)-1]+weight)
	}
	c.quantiles = make([]float64, 1<<quantileBits+1)
	j := 1
	for q := range c.quantiles {
		sum := sums[len(sums)-1] * float64(q) / (1 << quantileBits)
		for j < len(sums)-1 && sums[j] < sum {
			j++
		}
		c.quantiles[q] = edges[j-1] + (edges[j]-edges[j-1])*(sum-sums[j-1])/(sums[j]-sums[j-1])
	}
	return c
}

// rank returns 0 most often.
func (c *chooser) rank(r *random) int {
	if c.quantiles == nil {
		return r.below(int(c.order.n))
	}
	x := r.next()
	q := c.quantiles[x>>(64-quantileBits):]
	return min(int(q[0]+(q[1]-q[0])*float64(uint32(x))/(1<<32)), int(c.order.n)-1)
}

// index scatters the popular ranks over the key space.
func (c *chooser) index(r *random) int {
	if c.quantiles == nil {
		return r.below(int(c.order.n))
	}
	return c.order.index(c.rank(r))
}
