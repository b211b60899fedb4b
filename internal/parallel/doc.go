// Package parallel runs tasks on one pool of threads, and gives each thread
// scratch memory.
//
// Callers cut their work by the shapes of the data alone, so that results do
// not depend on the number of threads.
package parallel
