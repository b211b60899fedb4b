// Package sigmoid16 computes the logistic function and tanh of an int16 as
// TFLite does. Both interpolate one table, take their argument in steps of
// 1/(3×4096), and give 15 fractional bits.
package sigmoid16
