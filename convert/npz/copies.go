package npz

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-qat/qat/internal/npy"
)

// Arrays of at least minCopyBytes are stored once, as are the tables that the steps
// of an unrolled LSTM share. All copies together have at most maxCopiedBytes.
const (
	minCopyBytes   = 16 << 10
	maxCopiedBytes = 64 << 20
)

// removeCopies deletes the arrays that equal another, and returns its name for each.
func removeCopies(arrays map[string]npy.Array) map[string]string {
	type content struct {
		typ        npy.Type
		shape, raw string
	}
	copies, originals, copied := map[string]string{}, map[content]string{}, 0
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		typ, raw, err := arrays[name].Encode()
		if err != nil || len(raw) < minCopyBytes || copied+len(raw) > maxCopiedBytes {
			continue // writing reports the error
		}
		key := content{typ, npy.FormatShape(arrays[name].Shape), string(raw)}
		if original, ok := originals[key]; ok {
			copies[name], copied = original, copied+len(raw)
			delete(arrays, name)
		} else {
			originals[key] = name
		}
	}
	return copies
}

// restoreCopies is the inverse of removeCopies.
func restoreCopies(arrays map[string]npy.Array, copies map[string]string) error {
	copied := 0
	for name, original := range copies {
		_, raw, err := arrays[original].Encode()
		_, chained := copies[original]
		if err != nil || chained {
			return fmt.Errorf("array %q is a copy of %q, which is not stored", name, original)
		}
		copied += len(raw)
		if copied > maxCopiedBytes {
			return fmt.Errorf("its copies of arrays are past the limit of %d bytes", maxCopiedBytes)
		}
		arrays[name] = arrays[original]
	}
	return nil
}
