package parallel

import "golang.org/x/sys/unix"

// adviseHuge asks for huge pages, without which a sweep over a batch spends
// much of its time translating addresses. A refusal costs only that speed.
func adviseHuge(memory []byte) {
	const page = 4096
	if len(memory) >= 1<<20 {
		_ = unix.Madvise(memory[:len(memory)&^(page-1)], unix.MADV_HUGEPAGE) // large allocations start on a page
	}
}
