package main

// winogradSweeps multiply by the matrices of kernel.Transform. Those are even or odd about
// the components 1 and 2, and about 3 and 4, so each pair shares its terms.
var winogradSweeps = []description{
	{"splitInput", func(s sweep) {
		two, minusTwo, four, minusFour, minusFive := s.float(2), s.float(-2), s.float(4), s.float(-4), s.float(-5)
		components, rows := s.components(), s.tileRows(6)
		s.each(func() {
			x := s.loadAll(rows)
			s.store(components[0], s.fma(four, x[0], s.fma(minusFive, x[2], x[4])))
			s.storePair(components[1:], s.fma(minusFour, x[2], x[4]), s.fma(minusFour, x[1], x[3]))
			even, odd := s.apply(sub, x[4], x[2]), s.apply(sub, x[3], x[1])
			s.store(components[3], s.fma(two, odd, even))
			s.store(components[4], s.fma(minusTwo, odd, even))
			s.store(components[5], s.fma(four, x[1], s.fma(minusFive, x[3], x[5])))
		})
	}},
	{"splitResult", func(s sweep) {
		quarter, four, minusSixth := s.float(1./4), s.float(4), s.float(-1./6)
		twelfth, twentyFourth := s.float(1./12), s.float(1./24)
		components, rows := s.components(), s.tileRows(4)
		s.each(func() {
			z := s.loadAll(rows)
			s.store(components[0], s.apply(mul, quarter, z[0]))
			even, odd := s.apply(add, z[0], z[2]), s.apply(add, z[1], z[3])
			s.storePair(components[1:], s.apply(mul, minusSixth, even), s.apply(mul, minusSixth, odd))
			even, odd = s.fma(four, z[2], z[0]), s.fma(four, z[3], z[1])
			s.storePair(components[3:], s.apply(mul, twentyFourth, even), s.apply(mul, twelfth, odd))
			s.store(components[5], z[3])
		})
	}},
	{"joinKernel", joinKernel(false)},
	{"addKernel", joinKernel(true)},
	{"joinResult", func(s sweep) {
		quarter, four, minusSixth := s.float(1./4), s.float(4), s.float(-1./6)
		twelfth, twentyFourth := s.float(1./12), s.float(1./24)
		components, rows := s.components(), s.tileRows(4)
		s.each(func() {
			m := s.loadAll(components)
			inner := s.apply(mul, minusSixth, s.apply(add, m[1], m[2]))
			outer := s.apply(mul, twentyFourth, s.apply(add, m[3], m[4]))
			s.store(rows[0], s.fma(quarter, m[0], s.apply(add, inner, outer)))
			s.store(rows[2], s.fma(four, outer, inner))
			inner = s.apply(mul, minusSixth, s.apply(sub, m[1], m[2]))
			outer = s.apply(mul, twelfth, s.apply(sub, m[3], m[4]))
			s.store(rows[1], s.apply(add, inner, outer))
			s.store(rows[3], s.apply(add, s.fma(four, outer, inner), m[5]))
		})
	}},
}

func joinKernel(accumulate bool) func(s sweep) {
	return func(s sweep) {
		two, four := s.float(2), s.float(4)
		components, rows := s.components(), s.tileRows(3)
		s.each(func() {
			m := s.loadAll(components)
			innerSum, innerDifference := s.apply(add, m[1], m[2]), s.apply(sub, m[1], m[2])
			outerSum, outerDifference := s.apply(add, m[3], m[4]), s.apply(sub, m[3], m[4])
			for r, w := range []value{
				s.apply(add, s.apply(add, innerSum, outerSum), m[0]),
				s.fma(two, outerDifference, innerDifference),
				s.apply(add, s.fma(four, outerSum, innerSum), m[5]),
			} {
				if accumulate {
					w = s.apply(add, w, rows[r])
				}
				s.store(rows[r], w)
			}
		})
	}
}

func (s sweep) components() []value    { return s.apart("components", "stride", 6) }
func (s sweep) tileRows(n int) []value { return s.listed("image", "starts", "outside", n) }

func (s sweep) loadAll(streams []value) (vectors []value) {
	for _, stream := range streams {
		vectors = append(vectors, s.load(stream))
	}
	return vectors
}

// storePair stores even + odd, and then even − odd.
func (s sweep) storePair(to []value, even, odd value) {
	s.store(to[0], s.apply(add, even, odd))
	s.store(to[1], s.apply(sub, even, odd))
}
