// Package hdf5 reads and writes the subset of HDF5 that Keras uses: a tree of
// groups whose leaves and attributes are arrays of numbers or strings.
//
// It reads what h5py writes with any libver, with contiguous, compact or
// chunked data, the last perhaps shuffled and compressed with gzip. Any other
// feature is refused by name; where it concerns only one array's values, the
// error comes from that array's accessors.
//
// Structures are named as in the HDF5 File Format Specification, version 3.0.
package hdf5
