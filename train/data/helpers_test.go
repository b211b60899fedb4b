package data

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/npy"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inFolder writes files into a new folder, and makes it the working directory.
func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(name), 0o700))
		check(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

func open(t *testing.T, path string, options ...Options) *Set {
	t.Helper()
	set, err := Open(path, options...)
	check(t, err)
	t.Cleanup(func() { check(t, set.Close()) })
	return set
}

func readAll(s Source) (x, y [][]float32, err error) {
	indices := make([]int, s.Len())
	for i := range indices {
		indices[i] = i
	}
	inputs, targets := s.Fields()
	x, y = Buffers(inputs, s.Len()), Buffers(targets, s.Len())
	return x, y, s.Read(indices, x, y)
}

// show prints the whole of a source, or the error from making or reading it.
func show(s Source, err error) string {
	if err != nil {
		return "error: " + err.Error()
	} else if s == nil {
		return "none"
	}
	x, y, err := readAll(s)
	if err != nil {
		return show(nil, err)
	}
	inputs, _ := s.Fields()
	weights := Weights(s)
	if weights != nil {
		return fmt.Sprint(inputs, x, y, " weights ", weights)
	}
	return fmt.Sprint(inputs, x, y)
}

// showSet prints the classes and the parts of the data set at path.
func showSet(t *testing.T, path string, options Options) string {
	t.Helper()
	set, err := Open(path, options)
	if err != nil {
		return show(nil, err)
	}
	defer func() { check(t, set.Close()) }()
	text := fmt.Sprint(set.Classes, " ", show(set.Train, nil), " | ", show(set.Test, nil))
	if set.Validation != nil {
		text += " | " + show(set.Validation, nil)
	}
	return text
}

// expect compares what show printed: exactly, or in part if want begins with "error: ".
func expect(t *testing.T, got, want string) {
	t.Helper()
	part, ok := strings.CutPrefix(want, "error: ")
	if ok && strings.Contains(got, "error: ") && strings.Contains(got, part) {
		return
	}
	if got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func vector(values ...float32) npy.Array {
	return npy.Array{Shape: []int{len(values)}, Data: values}
}

type arrays = map[string]npy.Array

func npzFile(t *testing.T, a arrays) string {
	t.Helper()
	var file bytes.Buffer
	check(t, npy.Write(&file, a))
	return file.String()
}

func npyFile(t *testing.T, a npy.Array) string {
	t.Helper()
	var file bytes.Buffer
	check(t, npy.WriteArray(&file, a))
	return file.String()
}

// onDisk makes every array count as too large for memory.
func onDisk(t testing.TB) {
	loaded, expanded := maxLoaded, maxExpanded
	maxLoaded, maxExpanded = 0, 0
	t.Cleanup(func() { maxLoaded, maxExpanded = loaded, expanded })
}
