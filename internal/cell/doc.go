// Package cell describes one time step of each recurrent layer as a short list
// of instructions. Training, the integer engine and every writer interpret the
// same list, so each cell's equations are written once.
package cell
