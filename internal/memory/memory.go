package memory

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// ErrShortage is the cause when some work would not fit in memory.
var ErrShortage = errors.New("not enough memory")

// Variable names the environment variable that takes the place of the system's limits.
const Variable = "QAT_MEMORY"

// unlimited is more than any machine has, and can still be added to.
const unlimited = math.MaxInt / 4

// One part in spareShare of the memory is left for garbage, for gaps in the heap, and for what is
// too small to ask about.
const spareShare = 6

// Check returns an error that wraps [ErrShortage], unless the work can have so many bytes more.
func Check(work string, need int) error {
	room, err := Room(need)
	if err != nil || need <= room {
		return err
	}
	return Shortage(work, need, room)
}

// Grow makes room for a file of about so many bytes, if w is a buffer in memory. Growing it
// as it is written would take thrice that.
func Grow(w io.Writer, size int) error {
	buffer, ok := w.(*bytes.Buffer)
	if !ok {
		return nil
	}
	size += size/64 + 1<<16 // for headers
	if err := Check("writing the file", size); err != nil {
		return err
	}
	buffer.Grow(size)
	return nil
}

// ReadFile reads a file, if there is room for so many times its size.
func ReadFile(path string, times int) ([]byte, error) {
	if info, err := os.Stat(path); err == nil {
		if err := Check("reading "+path, times*int(info.Size())); err != nil {
			return nil, err
		}
	}
	return os.ReadFile(path)
}

// Shortage returns the error for work that needs more bytes than there is room for.
func Shortage(work string, need, room int) error {
	return fmt.Errorf("%w: %s needs %s more, and there is room for %s",
		ErrShortage, work, humanize.IBytes(uint64(need)), humanize.IBytes(uint64(room)))
}

// Room returns how many more bytes the process may take. It collects the garbage first, unless
// there is room for the wanted bytes without that.
func Room(wanted int) (int, error) {
	c, err := currentCeiling()
	if err != nil {
		return 0, err
	}
	if c.room(readHeap()) < wanted {
		runtime.GC()
	}
	return c.room(readHeap()), nil
}

// A ceiling is the most bytes that Go's runtime may hold, and that it may map.
type ceiling struct{ held, mapped int }

// usable returns the most that the heap should hold.
func (c ceiling) usable() int {
	most := min(c.held, c.mapped)
	return most - most/spareShare
}

// room returns how much more a heap may take. It never gives address space back, and of the gaps
// in what it has mapped only some suit a large buffer.
func (c ceiling) room(h heap) int {
	gaps := h.free + h.released
	return max(min(c.usable()-h.used(), c.mapped-h.mapped+gaps/2), 0)
}

// Preferred returns the part of some room that also keeps to a soft limit, as GOMEMLIMIT sets one.
// Going past that costs only time, so it is no reason to refuse work.
func Preferred(room int) int {
	latest.Lock()
	defer latest.Unlock()
	limit := debug.SetMemoryLimit(-1)
	if limit == latest.softLimit || limit >= unlimited {
		return room
	}
	return min(room, ceiling{int(limit), unlimited}.room(readHeap()))
}

// Dependable returns the part of some room that another run of the program will find too.
func Dependable(room int) int { return max(room-room/16-unsteadyBytes(), 0) }

// A heap is the memory of Go's runtime, in bytes.
type heap struct {
	mapped   int // all of its address space
	free     int // of that, what is ready to be used again
	released int // and what has gone back to the system
}

func (h heap) held() int { return h.mapped - h.released }
func (h heap) used() int { return h.held() - h.free }

func readHeap() heap {
	s := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(s)
	return heap{mapped: int(s[0].Value.Uint64()), free: int(s[1].Value.Uint64()), released: int(s[2].Value.Uint64())}
}

// latest is the last ceiling that was found, which serves for a second.
var latest struct {
	sync.Mutex
	at        time.Time
	setting   string // of the Variable
	ceiling   ceiling
	softLimit int64 // as it was given to the garbage collector
}

func currentCeiling() (ceiling, error) {
	latest.Lock()
	defer latest.Unlock()
	setting := os.Getenv(Variable)
	if setting == latest.setting && time.Since(latest.at) < time.Second {
		return latest.ceiling, nil
	}
	c, err := findCeiling(setting)
	if err != nil {
		return c, err
	}
	latest.at, latest.setting, latest.ceiling = time.Now(), setting, c

	// Left alone, the collector lets the heap double. A limit that the program has set stays.
	present := debug.SetMemoryLimit(-1)
	if present == math.MaxInt64 || present == latest.softLimit {
		latest.softLimit = int64(c.usable())
		debug.SetMemoryLimit(latest.softLimit)
	}
	return c, nil
}

func findCeiling(setting string) (ceiling, error) {
	if setting == "" {
		return systemCeiling(readHeap()), nil
	}
	size, err := humanize.ParseBytes(setting)
	if err != nil || size == 0 {
		return ceiling{}, fmt.Errorf("%s: want a size such as 8GiB, got %q", Variable, setting)
	}
	return ceiling{int(min(size, unlimited)), unlimited}, nil
}
