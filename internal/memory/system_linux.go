package memory

import (
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// systemCeiling returns what the machine and the control groups let the heap hold, and what the
// limits of ulimit -v and -d let it map.
func systemCeiling(h heap) ceiling {
	root := os.DirFS("/")
	status := readFigures(root, "proc/self/status") // in KiB
	// A page that has not been touched is still counted as available.
	resident := min(h.held(), status["RssAnon:"]<<10)
	unmapped := min(
		resourceLimit(syscall.RLIMIT_AS)-status["VmSize:"]<<10-stillToReserve(status["Threads:"]),
		resourceLimit(syscall.RLIMIT_DATA)-status["VmData:"]<<10-heapStep,
	)
	return ceiling{held: max(resident+min(physicalRoom(root), groupRoom(root)), 0), mapped: max(h.mapped+unmapped, 0)}
}

// The heap reserves address space in steps. Where the C library is linked, it gives each thread a stack and a heap.
const heapStep, threadSpace = 64 << 20, 72 << 20

// unsteadyBytes returns how much the ceiling can differ between runs of one program.
func unsteadyBytes() int {
	if resourceLimit(syscall.RLIMIT_AS) == unlimited {
		return 0
	}
	return heapStep + threadSpace
}

// stillToReserve returns the address space that may yet be taken beyond what the heap holds, given
// the threads so far.
func stillToReserve(threads int) int {
	const spareThreads = 5
	if runtime.NumCgoCall() == 0 {
		return heapStep
	}
	return heapStep + threadSpace*max(runtime.GOMAXPROCS(0)+spareThreads-threads, 1)
}

// physicalRoom returns the bytes that the machine can give without swapping.
func physicalRoom(root fs.FS) int {
	kib, ok := readFigures(root, "proc/meminfo")["MemAvailable:"]
	if !ok {
		return unlimited
	}
	return kib << 10
}

func resourceLimit(resource int) int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(resource, &limit); err != nil {
		return unlimited
	}
	return int(min(limit.Cur, unlimited))
}

// A hierarchy says where one version of control groups keeps its figures.
type hierarchy struct {
	controller, mount string
	limits            []string // files
	used              []string // lines of memory.stat; the rest is the files' cache, which gives way
}

var hierarchies = []hierarchy{
	{"memory", "sys/fs/cgroup/memory", []string{"memory.limit_in_bytes"}, []string{"total_rss", "total_shmem"}},
	{"", "sys/fs/cgroup", []string{"memory.max", "memory.high"}, []string{"anon", "shmem"}},
}

// groupRoom returns the bytes that the process's control groups, and those above them, have left.
// It counts what their other processes hold.
func groupRoom(root fs.FS) int {
	room := unlimited
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without it there are none
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		for _, h := range hierarchies {
			if len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), h.controller) {
				room = min(room, h.room(root, path.Join("/", fields[2])))
			}
		}
	}
	return room
}

// room returns the least that a group or any above it has left. A container may lack the group's
// folder, and then has its figures at the top.
func (h hierarchy) room(root fs.FS, group string) int {
	room, folder := unlimited, path.Join(h.mount, group)
	for _, name := range h.limits {
		text, _ := fs.ReadFile(root, path.Join(folder, name))
		// Where there is no limit, the file is absent, says "max", or has a huge number.
		if limit, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && limit < unlimited {
			figures := readFigures(root, path.Join(folder, "memory.stat"))
			for _, name := range h.used {
				limit -= figures[name]
			}
			room = min(room, limit)
		}
	}
	if group == "/" {
		return room
	}
	return min(room, h.room(root, path.Dir(group)))
}

// readFigures returns the number after the first word of each line of a file, if there is one.
func readFigures(root fs.FS, name string) map[string]int {
	figures := map[string]int{}
	text, _ := fs.ReadFile(root, name)
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		if len(words) > 1 {
			figures[words[0]], _ = strconv.Atoi(words[1])
		}
	}
	return figures
}
