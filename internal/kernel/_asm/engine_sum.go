package main

// add multiplies each pair by the low seven bits of its factors, and then by the rest.
func (c *coder) add() {
	sums, q, zero := c.take(4), c.take(4), c.zero()
	k := c.take(3)
	start, low, high := k[0], k[1], k[2]
	c.set(constants, constantsParameter)
	for i, v := range k {
		c.load(v, constants.at(i*c.bytes()))
	}
	c.stream(func() {
		c.load(t0, firstOperand.at(0))
		c.load(t1, secondOperand.at(0))
		c.when(flagLift, func() {
			c.do(add8, t0, t0, constants.at(3*c.bytes()))
			c.do(add8, t1, t1, constants.at(4*c.bytes()))
		})
		c.pairs(q, zero)
		for j, sum := range sums {
			c.load(sum, start)
			c.dot(int16Word, sum, q[j], low)
			c.do(left, q[j], q[j], 7)
			c.dot(int16Word, sum, q[j], high)
		}
		c.eachWith(rightSigned, sums, callShift)
		c.halve(pack32, sums)
		result := c.toBytes(sums)[0]
		c.when(flagExcept, func() { c.except(result) })
		c.store(destination.at(0), result)
		for _, r := range []general{firstOperand, secondOperand, destination} {
			c.plus(r, c.bytes())
		}
	})
}

// except takes one off the result where the operands of add are a listed pair.
func (c *coder) except(result vec) {
	left := row(3)
	c.load(t2, constants.at(5*c.bytes()))
	c.set(cursor, constants)
	c.set(left, callCount)
	c.countDown(left, 1, func() {
		for i, t := range []vec{t0, t1} {
			c.load(t, row(i).at(0))
			c.do(xor, t, t, cursor.at((6+i)*c.bytes()))
		}
		c.do(or, t0, t0, t1)
		c.do(smallerUnsigned8, t0, t0, t2)
		c.do(sub8, t0, t0, t2)
		c.do(add8, result, result, t0)
		c.plus(cursor, 2*c.bytes())
	})
}
