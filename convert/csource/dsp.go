package csource

import (
	"math"
	"slices"

	"github.com/go-qat/qat/quantizers"
)

// dspForm returns a layer's form for the Arm cores with the DSP extension, whose SMLAD adds
// the products of two pairs of 16-bit halves.
func dspForm(w weighted) form {
	narrow := newDSPNarrow(w)
	if narrow != nil {
		return narrow
	}
	if !w.staysPacked() {
		w = w.inBytes()
	}
	t, ok := tile(w, 0)
	if w.wide() && w.Inputs[0].Zero == 0 {
		w = w.flattened()
		t = tiled{weighted: w, weights: w.filters()}
		t.requantizer, ok = w.straight(lineSearch{base: base(w.Output.Min, w.Output.Max)})
	}
	switch {
	case !ok:
		return nil
	case w.Groups == w.in[2] && (w.Groups > 1 || w.out[2] == 1) && !w.vector():
		return newDSPDepthwise(t)
	case w.Groups > 1:
		return nil
	}
	s := stacking(t)
	if w.vector() && w.depth() >= 4 {
		return dspVector{t, s}
	}
	if w.pixels() == 1 || (w.out[2]+tileChannels)*w.Output.Type.Bytes() > maxOffset {
		return nil
	}
	return dspMatrix{t, s}
}

// staysPacked reports whether two weights share a byte beside wider inputs. There they save only flash,
// and in a small or shallow layer they cost time.
func (w weighted) staysPacked() bool {
	const leastPacked = 16 << 10
	return w.Bits <= 4 && len(w.Codes) >= leastPacked && !w.depthwise() && !w.wide()
}

// inBytes returns the layer with weights of 8 bits, into which each channel's factor is multiplied if it fits.
func (w weighted) inBytes() weighted {
	conv := *w.Conv
	conv.Bits, w.Conv = 8, &conv
	if !slices.ContainsFunc(w.Channels, func(c quantizers.Channel) bool { return c.Factor != 1 }) {
		return w
	}
	w = w.cloned()
	for c, filter := range w.filters() {
		if w.enlarge(c, filter, int64(w.Channels[c].Factor)) {
			w.Channels[c].Factor = 1
		}
	}
	return w
}

// flattened returns the layer with larger weights for any channel whose slope is too steep for a straight line.
func (w weighted) flattened() weighted {
	w = w.cloned()
	for c, filter := range w.filters() {
		r := &w.Channels[c].Rescale
		_, exponent := math.Frexp(r.Real())
		by := exponent + 2 // which leaves the slope under a quarter
		if by > 0 && !roundsTwice(*r) && r.Rounding != quantizers.Float32 && w.enlarge(c, filter, 1<<by) {
			r.Shift, r.Rounding = r.Shift+by, quantizers.HalfUp
		}
	}
	return w
}

func (w weighted) cloned() weighted {
	conv := *w.Conv
	conv.Codes, conv.Bias, conv.Channels = slices.Clone(w.Codes), slices.Clone(w.Bias), slices.Clone(w.Channels)
	w.Conv = &conv
	return w
}

// enlarge multiplies the bias and the filter of channel c by a factor, if bytes still hold its weights.
func (w weighted) enlarge(c int, filter []int8, factor int64) bool {
	extremes := interval{int64(slices.Min(filter)), int64(slices.Max(filter))}
	if factor*max(extremes.magnitude(), 1) > math.MaxInt8 {
		return false
	}
	for k, weight := range filter {
		w.Codes[k*len(w.Channels)+c] = int8(factor * int64(weight))
	}
	w.Bias[c] *= factor
	return true
}

// wholeTiles returns the bytes of a pixel's outputs that are in tiles of full width, which is a kernel's count.
func (t tiled) wholeTiles() int {
	return t.out[2] / tileChannels * tileChannels * t.Output.Type.Bytes()
}

// start begins a kernel that goes over the tiles. It leaves the end of the inputs in count.
func (a *assembly) start(t tiled, inputBytes int) {
	a.enter(frameBytes)
	a.saveBounds(inputBytes)
	a.saveScaling(t)
}

// saveScaling keeps the constants that all channels share, if they do.
func (a *assembly) saveScaling(t tiled) {
	a.sharedScaling = t.shared()
	if a.sharedScaling {
		a.next(constants, 4, 5, 6)
		for i := range 3 {
			a.save(register(4+i), savedScaling+4*i)
		}
	}
}

// saveBounds keeps where the inputs and the count of outputs begin and end.
func (a *assembly) saveBounds(inputBytes int) {
	a.save(inputs, savedInputs)
	a.save(outputs, savedOutputs)
	a.op("add %v, %v", count, outputs)
	a.save(count, savedOutputsEnd)
	a.add(count, inputs, inputBytes)
	a.save(count, savedInputsEnd)
}

// eachTile emits a loop over the whole tiles, and then a narrower one for any channels that
// are left. For each, sum makes sums[channel][pixel], which then are stored as codes.
func (s stack) eachTile(a *assembly, t tiled, sums [][]register, spare []register, sum func(sums [][]register)) {
	y, channels := inputs, t.out[2]
	tile := func(width int) {
		sums := sums[:s.summed(width)]
		sum(sums)
		a.load(y, savedOutputs)
		for i := 0; a.sharedScaling && i < 3; i++ {
			a.load(spare[1+i], savedScaling+4*i)
		}
		a.requantizeAll(t.requantizer, sums[:width], func(c int) int { return s.separate(a, sums, c) }, spare)
		for c, channel := range sums[:width] {
			for p, code := range channel {
				a.storeCode(t.Output.Type, code, y, p*channels+c)
			}
		}
	}
	done := a.often(float64(channels / tileChannels))
	if channels >= tileChannels {
		a.op("1:")
		tile(tileChannels)
	}
	if channels > tileChannels {
		next, end := sums[0][0], sums[1][0]
		a.op("adds %v, %v, #%d", next, y, tileChannels*t.Output.Type.Bytes())
		a.save(next, savedOutputs)
		a.load(inputs, savedInputs)
		a.load(end, savedOutputsEnd)
		a.op("cmp %v, %v", next, end)
		a.op("bne 1b")
	}
	done()
	if channels%tileChannels > 0 {
		tile(channels % tileChannels)
	}
}
