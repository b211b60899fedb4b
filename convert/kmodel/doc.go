// Package kmodel reads, runs and writes version 3 kmodel files, which the
// Kendryte K210's SDK and MaixPy load.
//
// [Write] exports a model that was frozen for the k210 target, and [Read]
// returns any such file as a model that the integer engine runs. Beneath them
// a [File] is the list of layers, and a [Machine] stands in for the board.
//
// In the board's memory a code is a uint8, 128 above the engine's int8, and an
// image is one channel after another.
package kmodel
