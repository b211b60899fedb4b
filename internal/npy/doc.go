// Package npy reads and writes NumPy's .npy and .npz files.
//
// It reads every real numeric type, in either byte order and either axis order,
// and never unpickles. [ReadFile] and [Write] move whole archives; [Open] gives
// arrays whose bytes stay on disk until they are asked for.
package npy
