package nettest

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
)

// A Case is an exported model, its inputs, and what it must compute from them.
type Case struct {
	Name         string
	File         []byte
	Inputs, Want []tensor.Tensor
}

// NewCase exports m with write, and runs it in the engine on a random batch.
func NewCase(t testing.TB, m *integer.Model, batch int, write func(io.Writer, *integer.Model) error) Case {
	t.Helper()
	var file bytes.Buffer
	if err := write(&file, m); err != nil {
		t.Fatalf("%s: %v", m.Name, err)
	}
	inputs := Inputs(0, m, batch)
	return Case{m.Target + " " + m.Name, file.Bytes(), inputs, must(must(integer.NewEngine(m)).Run(inputs...))}
}

// Agree gives a Python script the path of each case's file, checks the outputs
// and returns what it printed. For the file F the script must read x0, x1, ...
// from F.x.npz and write y0, y1, ... to F.y.npz.
func Agree(t testing.TB, script string, cases []Case) []byte {
	t.Helper()
	dir := t.TempDir()
	var paths []string
	for i, c := range cases {
		paths = append(paths, filepath.Join(dir, fmt.Sprint(i)))
		var inputs bytes.Buffer
		if err := npy.Write(&inputs, arrays("x", c.Inputs)); err != nil {
			t.Fatal(err)
		}
		for suffix, data := range map[string][]byte{"": c.File, ".x.npz": inputs.Bytes()} {
			if err := os.WriteFile(paths[i]+suffix, data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	printed := oracle.Python(t, oracle.Runtimes, script, paths...)
	for i, c := range cases {
		got := must(npy.ReadFile(paths[i] + ".y.npz"))
		for name, want := range arrays("y", c.Want) {
			y := got[name]
			if !slices.Equal(y.Shape, want.Shape) || !reflect.DeepEqual(y.Data, want.Data) {
				t.Errorf("%s: %s, a %T of shape %v, differs from the engine's %T of shape %v",
					c.Name, name, y.Data, y.Shape, want.Data, want.Shape)
			}
		}
	}
	return printed
}

func arrays(prefix string, batches []tensor.Tensor) map[string]npy.Array {
	named := map[string]npy.Array{}
	for i, b := range batches {
		named[fmt.Sprint(prefix, i)] = npy.Array{Shape: b.Shape(), Data: b.Data()}
	}
	return named
}
