// Package npz saves a frozen model of any target as NumPy arrays, and loads it
// again exactly.
//
// One array holds the graph as JSON and the others hold its weights and tables,
// so numpy.load needs no pickle. docs/npz.md gives the format and the
// arithmetic of each op.
package npz
