package convert_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/go-qat/qat/convert"
)

// A limit on the size of files stands in for a full disk.
func TestFullDiskLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "m.tflite")
	noError(t, os.WriteFile(path, []byte("old"), 0o600))

	var limit syscall.Rlimit
	noError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	noError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 22, Max: limit.Max}))
	err := convert.WriteFiles(convert.File{Path: path, Data: make([]byte, 1<<23)})
	noError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))

	text, _ := os.ReadFile(path)
	if err == nil || !strings.Contains(err.Error(), path) || string(text) != "old" || len(listing(t, dir)) != 1 {
		t.Errorf("got %v; the file has %d bytes, and the folder holds %v", err, len(text), listing(t, dir))
	}
}
