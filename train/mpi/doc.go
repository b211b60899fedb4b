// Package mpi makes a [train.Team] of the processes that mpirun or srun started.
//
// It needs Open MPI, cgo and the build tag "mpi". Without the tag a program
// stays static, runs alone, and refuses to be one of several ranks.
package mpi
