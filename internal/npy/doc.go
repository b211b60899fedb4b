// Package npy reads and writes NumPy's .npy and .npz files.
//
// It reads every real numeric type, in either byte order and either axis order,
// and never unpickles. [ReadFile] and [Write] move whole archives; [Open] gives
// arrays whose bytes stay on disk until they are asked for.
//
// The library npyio decodes the elements of an [Array], once its type and size have been checked.
// The rest is done here, for these limits of npyio v0.14:
//
//   - It allocates whatever a header asks for, and unpickles arrays of objects.
//   - It reads only NumPy's own spelling of a header, in versions 1 and 2, and panics on some others.
//   - It reads whole arrays, where a data set is read by position, and reorders Fortran arrays only
//     as matrices of float64.
//   - It copies the elements twice more or reads them one by one, so arrays of bytes and of float32,
//     the large ones, are decoded here. So is float16, whose subnormal values it gets wrong.
//   - It writes a shape of more than two axes only from nested Go arrays or slices, and does not
//     align the elements.
package npy
