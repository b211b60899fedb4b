// Package launch starts MPI ranks on this machine, for tests and benchmarks.
// They talk through shared memory, and to mpirun on the loopback interface.
package launch
