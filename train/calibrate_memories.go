package train

import "context"

// limitMemories lets each [graph.Memory] saturate at the power of two that brings the outputs nearest to float.
func (c *calibration) limitMemories(ctx context.Context) error {
	const patience = 2
	memories := c.survey.Memories(c.plan)
	if len(memories) == 0 || len(c.ranges) == 0 {
		return nil
	}
	// The noise of bytes around a memory would hide the difference.
	w := &widening{calibration: c}
	results, err := w.try(ctx, c.free)
	if err != nil {
		return err
	}
	least, advance := totalShortfall(results), tracker(ctx, "limiting the memories", len(memories))
	for _, m := range memories {
		best, misses := float32(0), 0
		for limit := m.Least; misses < patience && limit <= max(2*m.Reach, m.Least); limit *= 2 {
			m.Limit(limit)
			if results, err = w.try(ctx, c.free); err != nil {
				return err
			}
			if totalShortfall(results) < least {
				least, best, misses = totalShortfall(results), limit, 0
			} else if best != 0 {
				misses++
			}
		}
		m.Limit(best)
		advance(1)
	}
	return w.widen(nil)
}
