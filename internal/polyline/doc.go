// Package polyline stores a function of an int16 in a kilobyte or two, where a table takes 128.
//
// The codes are cut into blocks of 256, and each block into segments of one length, a power of two.
// The segments are short only where the function bends, as a logarithm does near zero.
package polyline
