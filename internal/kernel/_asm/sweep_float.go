package main

// floatSweeps work on float32.
var floatSweeps = []description{
	{"dot", func(s sweep) {
		x, y, sum := s.stream("x"), s.stream("y"), s.constant(0)
		s.each(func() { s.accumulate(sum, s.load(x), y) })
		s.total(sum)
	}},
	{"activate", activate(sweep.load)},
	{"activateGradient", func(s sweep) {
		grad, z, mask := s.stream("grad"), s.stream("z"), s.masker()
		s.each(func() { s.store(grad, mask(s.load(grad), s.load(z))) })
	}},
	{"moments", func(s sweep) {
		z, t := s.stream("z"), s.table("table", 3)
		s.each(func() { s.addMoments(t, s.load(z)) })
	}},
	{"mix", mix(sweep.load, sweep.load)},
	{"combine", func(s sweep) {
		dst, x, y, a, b := s.stream("dst"), s.stream("x"), s.stream("y"), s.scalar("a"), s.scalar("b")
		s.each(func() { s.store(dst, s.fma(a, x, s.apply(mul, b, y))) })
	}},
	{"peaks", func(s sweep) {
		x, t, magnitude := s.stream("x"), s.table("table", 1), s.constant(1<<31-1)
		s.each(func() { s.store(t[0], s.apply(larger32, s.apply(and, magnitude, x), t[0])) })
	}},
	{"squares", func(s sweep) {
		xs, t := s.stream("x"), s.table("table", 1)
		s.each(func() {
			x := s.load(xs)
			s.store(t[0], s.fma(x, x, t[0]))
		})
	}},
	{"multiply", func(s sweep) {
		dst, x, y := s.stream("dst"), s.stream("x"), s.stream("y")
		s.each(func() { s.store(dst, s.apply(mul, s.load(y), x)) })
	}},
	{"maxAbs", func(s sweep) {
		dst, x, magnitude := s.stream("dst"), s.stream("x"), s.constant(1<<31-1)
		s.each(func() { s.store(dst, s.apply(larger, s.apply(and, magnitude, x), dst)) })
	}},
	{"max", func(s sweep) {
		dst, x := s.stream("dst"), s.stream("x")
		s.each(func() { s.store(dst, s.apply(larger, s.load(x), dst)) })
	}},
	{"maxGradient", func(s sweep) {
		dx, dy, x, y := s.stream("dx"), s.stream("dy"), s.stream("x"), s.stream("y")
		s.each(func() {
			share := s.where(s.load(x), comparison{equal, y})(dy)
			s.store(dx, s.apply(add, share, dx))
			s.store(dy, s.apply(sub, s.load(dy), share))
		})
	}},
	{"adam", func(s sweep) {
		w, grad, first, second := s.stream("w"), s.stream("grad"), s.stream("m"), s.stream("v")
		pace1, pace2, rate, epsilon := s.scalar("pace1"), s.scalar("pace2"), s.scalar("rate"), s.scalar("epsilon")
		tiny := s.constant(0x0d800000) // 2^-100
		s.each(func() {
			g, m, v := s.apply(add, tiny, grad), s.load(first), s.load(second)
			s.accumulate(m, pace1, s.apply(sub, g, m))
			s.accumulate(v, pace2, s.apply(sub, s.fma(g, g, tiny), v))
			s.store(first, m)
			s.store(second, v)
			divisor := s.apply(add, s.apply(sqrt, v), epsilon)
			step := s.apply(div, s.apply(mul, m, rate), divisor)
			s.store(w, s.apply(sub, s.load(w), step))
		})
	}},
	{"exp", describeExp},
	{"logistic", describeLogistic},
	{"normal", describeNormal},
	{"quadratic", describeQuadratic},
	{"ramp", describeRamp},
	{"rampGradient", describeRampGradient},
}

// A loader returns the numbers at a place in memory as float32.
type loader func(s sweep, from value) value

func activate(load loader) func(s sweep) {
	return func(s sweep) {
		dst, z, t := s.stream("dst"), s.stream("z"), s.table("table", 2)
		lo, hi, magic, scale := s.scalar("lo"), s.scalar("hi"), s.scalar("magic"), s.scalar("scale")
		s.each(func() { s.store(dst, s.apply(mul, s.round(s.fma(load(s, z), t[0], t[1]), lo, hi, magic), scale)) })
	}
}

// masker returns a function that clears dy where the activation of z is clamped, and adds to the sums.
func (s sweep) masker() func(dy, z value) value {
	t, sums := s.table("table", 2), s.table("sums", 3)
	lo, hi, magic := s.scalar("lo"), s.scalar("hi"), s.scalar("magic")
	return func(dy, z value) value {
		v := s.fma(z, t[0], t[1])
		keep := s.where(v, comparison{greater, lo}, comparison{less, hi})
		g := keep(dy)
		s.store(sums[0], s.apply(add, g, sums[0]))
		s.store(sums[1], s.fma(g, z, sums[1]))
		kept := keep(v)
		s.store(sums[2], s.fma(dy, s.apply(sub, s.round(v, lo, hi, magic), kept), sums[2]))
		return g
	}
}

func (s sweep) addMoments(table []value, z value) {
	d := s.apply(sub, z, table[0])
	s.store(table[1], s.apply(add, d, table[1]))
	s.store(table[2], s.fma(d, d, table[2]))
}

func mix(loadX, loadY loader) func(s sweep) {
	return func(s sweep) {
		dst, x, y, t := s.stream("dst"), s.stream("x"), s.stream("y"), s.table("table", 3)
		s.each(func() { s.store(dst, s.fma(loadX(s, x), t[0], s.fma(loadY(s, y), t[1], t[2]))) })
	}
}
