// Package cell describes one step of each recurrent layer as a short program.
// Training, the integer engine and every writer interpret the same programs, so
// each cell's equations are written once.
package cell
