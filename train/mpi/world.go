//go:build mpi

package mpi

/*
#cgo pkg-config: ompi-c
#include <mpi.h>

// MPI's constants are macros, which cgo cannot reach. Its default handler ends
// the job on any error, so no call returns one.

static int start(int *rank, int *size) {
	int level;
	MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
	MPI_Comm_rank(MPI_COMM_WORLD, rank);
	MPI_Comm_size(MPI_COMM_WORLD, size);
	return level >= MPI_THREAD_SERIALIZED;
}
static void sum(void *values, int n) { MPI_Allreduce(MPI_IN_PLACE, values, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }
static void maximum(void *values, int n) { MPI_Allreduce(MPI_IN_PLACE, values, n, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD); }
static void broadcast(void *bytes, int n, int root) { MPI_Bcast(bytes, n, MPI_BYTE, root, MPI_COMM_WORLD); }
static MPI_Request start_sum(void *sums, void *values, int n) {
	MPI_Request request;
	MPI_Iallreduce(values, sums, n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
	return request;
}
static void advance(MPI_Request *requests, int n) {
	int done;
	MPI_Testall(n, requests, &done, MPI_STATUSES_IGNORE);
}
static void wait_all(MPI_Request *requests, int n) { MPI_Waitall(n, requests, MPI_STATUSES_IGNORE); }
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"github.com/go-qat/qat/train"
)

const (
	// maxCount keeps a call's elements within a C int.
	maxCount = 1 << 27
	// linger is how long another rank leaves rank 0 to report a failure. Most
	// failures are common to all, and are then reported once.
	linger = 5 * time.Second
)

// A world is MPI_COMM_WORLD.
type world struct {
	rank, size C.int
	requests   []C.MPI_Request
	pins       runtime.Pinner // of the values that MPI is summing
}

func join(j job, work func(train.Team) error) error {
	// The thread that starts MPI must end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var rank, size C.int
	if C.start(&rank, &size) == 0 {
		return errors.New("this MPI library cannot be called from several threads in turn")
	}
	if int(size) != j.ranks {
		return fmt.Errorf("%s says %d ranks, but MPI finds %d: use Open MPI's own mpirun, or srun --mpi=pmix",
			j.variable, j.ranks, size)
	}
	err := work(&world{rank: rank, size: size})
	switch {
	case err == nil:
		C.MPI_Finalize()
	case rank > 0:
		time.Sleep(linger)
		err = fmt.Errorf("rank %d: %w", rank, err)
	}
	return err
}

func (w *world) Rank() int { return int(w.rank) }
func (w *world) Size() int { return int(w.size) }

// each calls f with the address and the length of each part of values.
func each[T any](values []T, f func(part unsafe.Pointer, n C.int)) {
	for part := range slices.Chunk(values, maxCount) {
		f(unsafe.Pointer(&part[0]), C.int(len(part)))
	}
}

func (*world) Sum(values []float64) {
	each(values, func(part unsafe.Pointer, n C.int) { C.sum(part, n) })
}

func (*world) Max(values []float64) {
	each(values, func(part unsafe.Pointer, n C.int) { C.maximum(part, n) })
}

// StartSum also advances the earlier sums, which move only during MPI's calls.
// In place, Open MPI would send whole buckets up and down a tree.
func (w *world) StartSum(sums, values []float32) {
	each(values, func(part unsafe.Pointer, n C.int) {
		w.pins.Pin(part)
		w.pins.Pin(&sums[0])
		w.requests, sums = append(w.requests, C.start_sum(unsafe.Pointer(&sums[0]), part, n)), sums[n:]
	})
	C.advance(unsafe.SliceData(w.requests), C.int(len(w.requests)))
}

func (w *world) Wait() {
	C.wait_all(unsafe.SliceData(w.requests), C.int(len(w.requests)))
	w.requests = w.requests[:0]
	w.pins.Unpin()
}

func (w *world) Broadcast(root int, data []byte) []byte {
	size := int64(len(data))
	C.broadcast(unsafe.Pointer(&size), 8, C.int(root))
	if w.Rank() != root {
		data = make([]byte, size)
	}
	each(data, func(part unsafe.Pointer, n C.int) { C.broadcast(part, n, C.int(root)) })
	return data
}
