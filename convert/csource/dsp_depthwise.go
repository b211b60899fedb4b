package csource

import (
	"github.com/go-qat/qat/integer"
)

// A dspDepthwise takes four channels of two taps at a time. Windows inside the image are read at fixed
// offsets, a row of them in one call. Those at the border are read through a pointer for each tap,
// which for padding points to a pixel of zero points.
type dspDepthwise struct{ tiled }

func newDSPDepthwise(t tiled) form {
	const maxTaps = 64 // each is written out
	if t.out[2] < tileChannels || t.Taps() > maxTaps {
		return nil
	}
	return dspDepthwise{t}
}

func (d dspDepthwise) workspace() int { return d.paddingBytes() }

func (d dspDepthwise) define(f *file, id string) {
	b := d.border(id)
	array(f, codeType(integer.Int32), id+"_constants", d.stream())
	data := map[string]any{"Border": b}
	if b.Any {
		data["Inner"] = f.kernel(id+"_inner", d.assemble(false))
	}
	if !b.All {
		data["Outer"] = f.kernel(id+"_outer", d.assemble(true))
	}
	f.code += 2 * driverBytes
	f.define("%s", f.render("cortex-m4/depthwise", data))
}

// stream returns, for each tile, a word for each channel of each two taps, and then the scalings.
// An odd last tap takes half a word for each channel.
func (d dspDepthwise) stream() (words []int32) {
	for _, first := range d.tiles() {
		for k := 0; k+1 < d.Taps(); k += 2 {
			for c := first; c < first+tileChannels; c++ {
				words = append(words, joinHalves(d.weight(c, k), d.weight(c, k+1)))
			}
		}
		if d.Taps()%2 == 1 {
			k := d.Taps() - 1
			words = append(words, joinHalves(d.weight(first, k), d.weight(first+2, k)),
				joinHalves(d.weight(first+1, k), d.weight(first+3, k)))
		}
		for c := range tileChannels {
			words = append(words, d.words(first+c, false)...)
		}
	}
	return words
}

// assemble returns the kernel for a count of pixels inside the image, or for one at its border.
// The latter's inputs are the pointers to its taps.
func (d dspDepthwise) assemble(atBorder bool) *assembly {
	const savedConstants, savedCount = savedInputsEnd, savedOutputs
	a, channels := new(assembly), d.out[2]
	sums, spare := []register{4, 5, 6, 7}, []register{8, 9, 10, 11}
	a.enter(frameBytes)
	if atBorder {
		a.save(inputs, savedInputs)
		a.op("movs %v, #0", inputs)
	} else {
		a.save(constants, savedConstants)
		a.op("5:")
		a.save(count, savedCount)
	}
	a.add(count, outputs, channels)
	a.save(count, savedOutputsEnd)
	a.op("1:")
	d.multiply(a, sums, spare, atBorder)
	for c, sum := range sums {
		a.requantize(d.requantizer, []register{sum}, 0, spare, false)
		a.op("strb %v, [%v, #%d]", sum, outputs, c)
	}
	a.nextTile(channels, count, func() {}, outputs, inputs)
	if !atBorder {
		a.add(inputs, inputs, (d.Stride[1]-1)*channels)
		a.load(constants, savedConstants)
		a.load(count, savedCount)
		a.op("subs %v, #1", count)
		a.op("bne 5b")
	}
	a.leave()
	return a
}

// multiply sums the products of a tile, with its weights in w.
func (d dspDepthwise) multiply(a *assembly, sums, w []register, atBorder bool) {
	const u, v, temp register = 12, 13, count
	offsets, moved := d.offsets(), 0
	load := func(tap int, codes, weights []register) {
		if atBorder {
			a.load(temp, savedInputs)
			for i, r := range codes {
				a.op("ldr %v, [%v, #%d]", r, temp, 4*(tap+i))
			}
			for _, r := range weights {
				a.next(constants, r)
			}
			for _, r := range codes {
				a.op("ldr %[1]v, [%[1]v, %v]", r, inputs)
			}
			return
		}
		for i, r := range codes {
			if offsets[tap+i]-moved > maxOffset {
				a.add(inputs, inputs, offsets[tap+i]-moved)
				moved = offsets[tap+i]
			}
			a.op("ldr %v, [%v, #%d]", r, inputs, offsets[tap+i]-moved)
		}
		for _, r := range weights {
			a.next(constants, r)
		}
	}
	for tap := 0; tap+1 < len(offsets); tap += 2 {
		load(tap, []register{u, v}, w)
		a.op("pkhbt %v, %v, %v, lsl #16", temp, u, v)
		a.op("pkhtb %[1]v, %[1]v, %v, asr #16", v, u)
		for c, both := range []register{temp, temp, v, v} {
			a.op("sxtb16 %v, %v, ror #%d", u, both, c%2*8)
			a.dot(sums[c], u, w[c], tap == 0)
		}
	}
	last := len(offsets) - 1
	if last%2 == 0 {
		load(last, []register{v}, w[:2])
		a.op("sxtb16 %v, %v", u, v)
		a.op("sxtb16 %[1]v, %[1]v, ror #8", v)
		for c, sum := range sums {
			halves, codes := []string{"bb", "tt"}[c/2], []register{u, v}[c%2]
			if last == 0 {
				a.op("smul%s %v, %v, %v", halves, sum, codes, w[c%2])
			} else {
				a.op("smla%s %[2]v, %v, %v, %[2]v", halves, sum, codes, w[c%2])
			}
		}
	}
	a.add(inputs, inputs, -moved)
}
