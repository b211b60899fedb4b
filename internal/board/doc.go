// Package board builds C programs for microcontrollers, runs them under QEMU, and counts their work.
//
// A program prints with stdio, and calls
//
//	void mark(void);
//
// before and after what is to be counted. The counts are exact, whatever else the machine is doing.
package board
