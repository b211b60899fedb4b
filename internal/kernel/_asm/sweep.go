package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A sweep is an element-wise kernel being described. Its description loads what
// it needs, then calls a loop once.
type sweep struct{ machine }

// each runs body for each vector of 32-bit lanes.
func (s sweep) each(body func()) { s.loop(s.bytes()/4, body) }

// float puts a number in every lane.
func (s sweep) float(x float32) value { return s.constant(math.Float32bits(x)) }

// fma returns x×a + b in a new register.
func (s sweep) fma(x, a, b value) value {
	sum := s.load(b)
	s.accumulate(sum, x, a)
	return sum
}

// clamp keeps a NaN.
func (s sweep) clamp(x, lo, hi value) value { return s.apply(smaller, hi, s.apply(larger, lo, x)) }

// round returns x clamped, and rounded by adding and taking off magic.
func (s sweep) round(x, lo, hi, magic value) value {
	return s.apply(sub, s.apply(add, s.clamp(x, lo, hi), magic), magic)
}

// away returns a function that rounds halves away from zero.
func (s sweep) away() func(value) value {
	sign, underHalf := s.constant(1<<31), s.constant(math.Float32bits(0.5)-1)
	return func(v value) value {
		return s.truncate(s.apply(add, s.apply(or, s.apply(and, v, sign), underHalf), v))
	}
}

// A description emits the field of kernel.sweeps that has its name.
type description struct {
	name     string
	describe func(s sweep)
}

// eachSweep has each sweep emitted, and lists them in paths.
func eachSweep(paths *strings.Builder, v isa, emit func(name string, s signature, describe func(sweep))) {
	signatures := readSignatures()
	fmt.Fprintln(paths, "sweeps: sweeps{")
	for _, d := range slices.Concat(floatSweeps, halfSweeps, codeSweeps, wideSweeps, fourierSweeps, winogradSweeps) {
		emit(d.name+v.name, signatures[d.name], d.describe)
		fmt.Fprintf(paths, "%s: %[1]s%s,\n", d.name, v.name)
	}
	fmt.Fprintln(paths, "},")
}
