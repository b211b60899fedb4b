package kernel

// sweeps are the element-wise kernels of a vector path. The generator in _asm
// takes each signature from here, and each comment is the loop's body.
//
// The first slice sets the number of elements, which must be a positive
// multiple of 16, and the others must have as many. In the comments i counts
// them. A table is the rows of a [Table], and j is i modulo their period.
type sweeps struct {
	//	dst[i] = round(clamp(z[i]×table[0][j] + table[1][j], lo, hi)) × scale
	//
	// where round(v) is (v + magic) − magic.
	activate func(dst, z, table []float32, period int, lo, hi, magic, scale float32)

	//	v := z[i]×table[0][j] + table[1][j]
	//	sums[2][j] += grad[i] × round(clamp(v, lo, hi))
	//	if v <= lo || v >= hi { grad[i] = 0 }
	//	sums[0][j] += grad[i]
	//	sums[1][j] += grad[i] × z[i]
	//	sums[2][j] -= grad[i] × v
	activateGradient func(grad, z, table, sums []float32, period int, lo, hi, magic float32)

	//	d := z[i] − table[0][j]
	//	table[1][j] += d
	//	table[2][j] += d × d
	moments func(z, table []float32, period int)

	//	dst[i] = table[0][j]×x[i] + table[1][j]×y[i] + table[2][j]
	mix func(dst, x, y, table []float32, period int)

	//	dst[i] = a×x[i] + b×y[i]
	combine func(dst, x, y []float32, a, b float32)

	//	peaks:   table[0][j] = max(table[0][j], |x[i]|), where a NaN is the largest
	//	squares: table[0][j] += x[i] × x[i]
	peaks   func(x, table []float32, period int)
	squares func(x, table []float32, period int)

	//	table[0][j] += |int16(x[i])| + |int16(x[i]>>16)|
	magnitudes func(x []uint32, table []float32, period int)

	//	dst[i] = x[i] × y[i]
	multiply func(dst, x, y []float32)

	//	sum += x[i] × y[i]
	dot func(x, y []float32) (sum float32)

	//	dst[i] = max(dst[i], |x[i]|)
	maxAbs func(dst, x []float32)

	//	dst[i] = max(dst[i], x[i])
	max func(dst, x []float32)

	//	if x[i] == y[i] { dx[i], dy[i] = dx[i] + dy[i], 0 }
	maxGradient func(dx, dy, x, y []float32)

	//	m[i] += (grad[i] − m[i]) × pace1
	//	v[i] += (grad[i]² − v[i]) × pace2
	//	w[i] -= rate × m[i] / (√v[i] + epsilon)
	//
	// with 2^−100 added to grad[i] and to its square.
	adam func(w, grad, m, v []float32, pace1, pace2, rate, epsilon float32)

	// These three take the table [coefficients], and keep each exponent within ±[maxPower].
	//
	//	exp:      dst[i] = 2^(rate×x[i])
	//	logistic: dst[i] = height / (1 + 2^(rate×x[i])) + floor
	//	normal:   dst[i] = erfc(−x[i]/√2) / 2
	exp      func(dst, x, coefficients []float32, rate float32)
	logistic func(dst, x, coefficients []float32, rate, height, floor float32)
	normal   func(dst, x, coefficients []float32)

	//	dst[i] = (x[i] × (a + b×y[i] + c×y[i]²) + tiny) − tiny
	quadratic func(dst, x, y []float32, a, b, c, tiny float32)

	//	dst[i] = clamp(a×x[i] + b, lo, hi)
	ramp func(dst, x []float32, a, b, lo, hi float32)

	//	if lo < y[i] && y[i] < hi { dx[i] = a × dy[i] } else { dx[i] = 0 }
	rampGradient func(dx, dy, y []float32, a, lo, hi float32)

	//	dst[i] = round(x[i]×inverse + zero)
	//
	// which must fit the type.
	encodeUint8 func(dst []uint8, x []float32, inverse, zero float32)
	encodeInt8  func(dst []int8, x []float32, inverse, zero float32)
	encodeInt16 func(dst []int16, x []float32, inverse, zero float32)

	//	dst[i] = uint16(round(x[i]×table[0][j])) | round(y[i]×table[0][j])<<16
	pairInt16 func(dst []uint32, x, y, table []float32, period int)

	//	dst[i] = float16(clamp(z[i]×scale, −65504, 65504))
	//
	// toHalvesMoments also does what moments does.
	toHalves        func(dst []uint16, z []float32, scale float32)
	toHalvesMoments func(dst []uint16, z, table []float32, period int, scale float32)

	//	dst[i] = float32(z[i]) × scale
	fromHalves func(dst []float32, z []uint16, scale float32)

	// These are activate, activateGradient and mix for a z and a y of float16, and an x of
	// bfloat16. The masked gradient goes to dst, as bfloat16.
	activateHalves         func(dst []float32, z []uint16, table []float32, period int, lo, hi, magic, scale float32)
	activateHalvesGradient func(dst, z []uint16, grad, table, sums []float32, period int, lo, hi, magic float32)
	mixHalves              func(dst []float32, x, y []uint16, table []float32, period int)

	//	dst[i] = bfloat16(x[i])
	toBFloat16 func(dst []uint16, x []float32)

	//	fromBFloat16: dst[i] = float32(x[i])
	//	addBFloat16:  dst[i] += float32(x[i])
	fromBFloat16 func(dst []float32, x []uint16)
	addBFloat16  func(dst []float32, x []uint16)

	//	dst[i] = bfloat16(x[i]) | bfloat16(y[i])<<16
	pairBFloat16 func(dst []uint32, x, y []float32)

	//	dst[i] |= (int32(x[i]) & mask) << shift
	insert func(dst []uint32, x []float32, mask, shift uint32)

	//	dst[i] = x[i] + 128
	//
	// for a multiple of 64 elements.
	offsetUint8 func(dst []uint8, x []int8)
	offsetInt16 func(dst []int16, x []int8)

	//	dst[i] = clamp(away(x[i]/scale) + zero, 0, top) + lo
	//
	// where away rounds halves away from zero, and a NaN is clamped to 0.
	quantize func(dst []int8, x []float32, scale, zero, top float32, lo int32)

	//	high[i], low[i] = x[i] >> 8, x[i]&255 − 128
	splitInt16 func(high, low []int8, x []int16)

	// See [SumAndDifference], [Butterfly] and [AddRotated]. Each word is a float32 or an int32.
	sumAndDifferenceFloat func(aRe, aIm, bRe, bIm []uint32)
	sumAndDifferenceInt   func(aRe, aIm, bRe, bIm []uint32)
	butterflyFloat        func(aRe, aIm, bRe, bIm []uint32, aCos, aSin, bCos, bSin uint32)
	butterflyInt          func(aRe, aIm, bRe, bIm []uint32, aCos, aSin, bCos, bSin uint32)
	addRotatedFloat       func(aRe, aIm, bRe, bIm []uint32, cos, sin uint32)
	addRotatedInt         func(aRe, aIm, bRe, bIm []uint32, cos, sin uint32)

	// These multiply by the matrix of a [Transform], m, or by its transpose. Row r of the tile is
	// image[starts[r]:], or outside if that start is negative.
	//
	//	split...:  components[k×stride + i] = Σ_r m[k][r] × row[r][i]
	//	join...:   row[r][i] = Σ_k m[k][r] × components[k×stride + i]
	//	addKernel: row[r][i] += the same
	splitInput  func(components, image, outside []float32, starts []int32, stride int)
	splitResult func(components, image, outside []float32, starts []int32, stride int)
	joinKernel  func(components, image, outside []float32, starts []int32, stride int)
	addKernel   func(components, image, outside []float32, starts []int32, stride int)
	joinResult  func(components, image, outside []float32, starts []int32, stride int)

	// See [WideRescale].
	rescaleWide func(dst []int16, high, low, table []int32, period int, lo, hi int32)

	// These visit n elements in rows of period each. For row r and column j:
	//
	//	dst[r×dstStride + j] = saturate(away((x[r×xStride + j]×step + offset) × gain) − base)
	//
	// rerangeAround stores whole cache lines, past the caches.
	rerangeUint8  func(dst, x []uint8, n, period, dstStride, xStride int, step, offset, gain, base float32)
	rerangeInt32  func(dst, x []int32, n, period, dstStride, xStride int, step, offset, gain, base float32)
	rerangeAround func(dst, x []int32, n, period, dstStride, xStride int, step, offset, gain, base float32)
}

// SweepWidth is the number of elements that a sweep takes at a time.
const SweepWidth = 16

// swept returns how many of n elements a sweep can do. The plain loop does the rest.
func swept(n int) int {
	if active.lanes == 0 {
		return 0
	}
	return n &^ (SweepWidth - 1)
}

// first returns the first n elements of s. Unlike s[:n], it panics if s is shorter.
func first[T any](s []T, n int) []T { return s[:n:len(s)] }
