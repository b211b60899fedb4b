// Package convert freezes a quantized model into integer layers, and exports it.
//
// [Freeze] makes every decision about scales, once. The writers in the
// subpackages only print the result, so each file computes the same integers
// as the [integer.Engine].
package convert
