package main

// fourierSweeps are the steps of a Fourier transform, each for float32 and for int32.
var fourierSweeps = []description{
	{"sumAndDifferenceFloat", func(s sweep) { s.floats().describeSumAndDifference() }},
	{"sumAndDifferenceInt", func(s sweep) { s.integers().describeSumAndDifference() }},
	{"butterflyFloat", func(s sweep) { s.floats().describeButterfly() }},
	{"butterflyInt", func(s sweep) { s.integers().describeButterfly() }},
	{"addRotatedFloat", func(s sweep) { s.floats().describeAddRotated() }},
	{"addRotatedInt", func(s sweep) { s.integers().describeAddRotated() }},
}

// A complexSweep works on two runs of complex numbers, in the arithmetic of one type.
type complexSweep struct {
	sweep
	plus, minus operation
	// factor prepares x, and returns kernel.Times of it.
	factor func(x value) func(w value) value
}

func (s sweep) floats() complexSweep {
	return complexSweep{s, add, sub, func(x value) func(value) value {
		return func(w value) value { return s.apply(mul, x, w) }
	}}
}

// integers multiplies each half of x, whose products fit 32 bits.
func (s sweep) integers() complexSweep {
	lowHalf := s.constant(0xffff)
	return complexSweep{s, add32, sub32, func(x value) func(value) value {
		high, low := s.floor(x, 16), s.apply(and, x, lowHalf)
		return func(w value) value { return s.sum(s.apply(mul32, high, w), s.floor(s.apply(mul32, low, w), 16)) }
	}}
}

func (s complexSweep) operands() (aRe, aIm, bRe, bIm value) {
	return s.stream("aRe"), s.stream("aIm"), s.stream("bRe"), s.stream("bIm")
}

// storeBoth stores x + y at a, and x − y at b.
func (s complexSweep) storeBoth(a, b, x, y value) {
	s.store(a, s.apply(s.plus, x, y))
	s.store(b, s.apply(s.minus, x, y))
}

func (s complexSweep) describeSumAndDifference() {
	aRe, aIm, bRe, bIm := s.operands()
	s.each(func() {
		s.storeBoth(aRe, bRe, s.load(aRe), s.load(bRe))
		s.storeBoth(aIm, bIm, s.load(aIm), s.load(bIm))
	})
}

func (s complexSweep) describeButterfly() {
	aRe, aIm, bRe, bIm := s.operands()
	aCos, aSin, bCos, bSin := s.scalar("aCos"), s.scalar("aSin"), s.scalar("bCos"), s.scalar("bSin")
	rotate := func(reAt, imAt, cos, sin value) (value, value) {
		re, im := s.factor(s.load(reAt)), s.factor(s.load(imAt))
		return s.apply(s.plus, re(cos), im(sin)), s.apply(s.minus, im(cos), re(sin))
	}
	s.each(func() {
		re0, im0 := rotate(aRe, aIm, aCos, aSin)
		re1, im1 := rotate(bRe, bIm, bCos, bSin)
		s.storeBoth(aRe, bRe, re0, re1)
		s.storeBoth(aIm, bIm, im0, im1)
	})
}

func (s complexSweep) describeAddRotated() {
	aRe, aIm, bRe, bIm := s.operands()
	cos, sin, zero := s.scalar("cos"), s.scalar("sin"), s.constant(0)
	s.each(func() {
		re, im, negated := s.factor(s.load(bRe)), s.factor(s.load(bIm)), s.factor(s.apply(s.minus, zero, bIm))
		s.store(aRe, s.apply(s.plus, s.apply(s.minus, re(cos), negated(sin)), aRe))
		s.store(aIm, s.apply(s.plus, s.apply(s.minus, im(cos), re(sin)), aIm))
	})
}
