// Package quantizers defines number formats and the arithmetic of each target.
//
// A [Format] maps integer codes to real numbers, and a [Rescale] moves an
// integer from one scale to another with a named rounding. A [Target] chooses
// both as one kind of device needs them. A [WeightQuantizer] and an
// [OutputQuantizer] hold the steps that calibration sets and training learns.
// [FixedPoint] is a tensor of integers with a binary point, and [QFloat] one
// with scales too. The quantizers' Call methods compute on them, and the fixedpoint
// target derives its formats and the shifts of its sums from the same code.
package quantizers
