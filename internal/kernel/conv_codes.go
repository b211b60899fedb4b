package kernel

// A CodeConv convolves one image of int8 codes into another. It is safe for
// concurrent use.
type CodeConv struct {
	conv        *Conv
	requantizer *Requantizer
	parts       int
}

const (
	// bandSums is how many sums are made before they are requantized, so that
	// they stay in the first-level cache.
	bandSums = 4096
	// partMACs is the least work that repays handing it to another core.
	partMACs = 1 << 20
)

// NewCodeConv prepares a convolution of codes whose zero point is zero. The
// weights are laid out as for [Conv.Pack], and the sums start from bias.
func NewCodeConv(g Geometry, weights []float32, bias []int32, zero int32, r *Requantizer) *CodeConv {
	c := NewConv(g, IntegerWord(), 1)
	c.Pack(weights, zero+128, new(Scratch))
	for j := range c.init {
		c.init[j] += bias[j]
	}
	work := len(c.rowsA) * (len(c.depth) + 8) * 4 * g.Filters
	parts := 1
	for parts < 32 && work >= 2*parts*partMACs && len(c.rowsA) >= 2*parts*16 {
		parts *= 2
	}
	return &CodeConv{c, r, parts}
}

// Run sets y to the convolution of x.
func (c *CodeConv) Run(y, x []int8, s *Scratch) {
	framed := c.conv.frame.stage(c.conv.word.offset(x, s), c.conv.fill(), s)
	if c.parts == 1 {
		c.part(0, y, framed, s)
		return
	}
	// The job lives in the scratch so that no closure is allocated for each run.
	if s.job == nil {
		job := new(codeJob)
		job.task = func(i int, s *Scratch) { job.conv.part(i, job.y, job.framed, s) }
		s.job = job
	}
	s.job.conv, s.job.y, s.job.framed = c, y, framed
	Parallel(c.parts, s.job.task)
}

type codeJob struct {
	conv   *CodeConv
	y      []int8
	framed []byte
	task   func(int, *Scratch)
}

func (c *CodeConv) part(i int, y []int8, framed []byte, s *Scratch) {
	n := c.conv.Filters
	lo, hi := Split(len(c.conv.rowsA), c.parts, i)
	band := max(bandSums/n/90, 1) * 90 // whole tiles of 6, 9 or 10 rows
	sums := Borrow[int32](s, min(band, hi-lo)*n)
	for ; lo < hi; lo += band {
		origins := c.conv.rowsA[lo:min(lo+band, hi)]
		c.conv.multiply(View[byte](sums), framed, origins, false, s)
		c.requantizer.Apply(y[lo*n:][:len(origins)*n], sums, s)
	}
}
