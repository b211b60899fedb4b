package cpu

// A Team adds up values across processes that run the same program together.
type Team interface {
	Sum(values []float64)
	StartSum(sums, values []float32)
	Wait()
}

// A Shard says which part of a batch a program runs, while the rest of a team
// runs the others. Batch statistics, dropout and gradients are then those of
// the whole batch. The zero Shard is the whole batch.
type Shard struct {
	Team Team
	// The shard is Rows of the batch's Total samples, from First on. If Rows is
	// 0, the program is run on any one sample, which counts for nothing.
	First, Rows, Total int
}

// Idle reports whether the batch has left the shard no sample.
func (s *Shard) Idle() bool { return s.Team != nil && s.Rows == 0 }

func (s *Shard) share() float64 { return float64(s.Rows) / float64(s.Total) }

// place returns the index of a sample in the whole batch. Random draws
// follow from it, and so not from the size of the team.
func (s *stage) place(sample int) uint64 { return uint64(s.Shard.First + sample) }

// poolMoments turns the shard's means and variances into the batch's. It subtracts
// squares, which is safe since they come from float32 values and are summed in float64.
func (s *stage) poolMoments(mean, variance []float64) {
	if s.Shard.Team == nil {
		return
	}
	sums, share := s.exchange.sums[:0], s.Shard.share()
	for c, m := range mean {
		sums = append(sums, share*m, share*(variance[c]+m*m))
	}
	s.Shard.Team.Sum(sums)
	for c := range mean {
		mean[c], variance[c] = sums[2*c], max(sums[2*c+1]-sums[2*c]*sums[2*c], 0)
	}
	s.exchange.sums = sums
}

// poolSums deals the batch's sums out to the shards in proportion to their
// rows. Each then has the batch's means, and the total is unchanged.
func (s *stage) poolSums(a, b []float32) {
	if s.Shard.Team == nil {
		return
	}
	sums, share := s.exchange.sums[:0], s.Shard.share()
	for c := range a {
		sums = append(sums, float64(a[c]), float64(b[c]))
	}
	if s.Shard.Idle() {
		clear(sums)
	}
	s.Shard.Team.Sum(sums)
	for c := range a {
		a[c], b[c] = float32(share*sums[2*c]), float32(share*sums[2*c+1])
	}
	s.exchange.sums = sums
}

// bucketElements is how many gradients gather before their sum starts: enough
// that a network's latency is small beside their transfer.
const bucketElements = 1 << 18

// An exchange is the memory in which a program's sums cross the team.
type exchange struct {
	sums    []float64
	buckets []float32   // the posted gradients, end to end
	totals  []float32   // their sums
	started int         // elements of buckets
	posted  [][]float32 // where they came from
}

// post hands over gradients that are complete for the shard. The backward pass
// goes on while they are summed.
func (p *Program) post(grads [][]float32) {
	if p.Shard.Team == nil {
		return
	}
	e := &p.exchange
	if e.buckets == nil {
		size := 0
		for _, grad := range p.grads {
			size += len(grad)
		}
		e.buckets, e.totals = make([]float32, 0, size), make([]float32, size) // they must not move under a sum
	}
	for _, grad := range grads {
		if p.Shard.Idle() {
			clear(grad)
		}
		e.buckets, e.posted = append(e.buckets, grad...), append(e.posted, grad)
	}
	if len(e.buckets)-e.started >= bucketElements {
		p.startBucket()
	}
}

func (p *Program) startBucket() {
	e := &p.exchange
	if e.started < len(e.buckets) {
		p.Shard.Team.StartSum(e.totals[e.started:len(e.buckets)], e.buckets[e.started:])
		e.started = len(e.buckets)
	}
}

// receive replaces the posted gradients by their sums.
func (p *Program) receive() {
	if p.Shard.Team == nil {
		return
	}
	p.startBucket()
	p.Shard.Team.Wait()
	e, at := &p.exchange, 0
	for _, grad := range e.posted {
		at += copy(grad, e.totals[at:])
	}
	e.buckets, e.started, e.posted = e.buckets[:0], 0, e.posted[:0]
}
