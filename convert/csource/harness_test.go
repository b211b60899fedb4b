package csource_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/board"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
)

const samples = 4

var strict = strings.Fields("-std=c99 -Wall -Wextra -Wconversion -Wshadow -Wvla " +
	"-Wcast-qual -Wmissing-prototypes -pedantic -Werror")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// An export is a model with the options to write it by.
type export struct {
	*integer.Model
	csource.Options
}

// withVectors returns an export that carries random test vectors.
func withVectors(m *integer.Model, name string) export {
	return export{m, csource.Options{Name: name, TestVectors: nettest.Inputs(0, m, samples)}}
}

func (e export) text(t testing.TB) (c, h string) {
	t.Helper()
	var source, header strings.Builder
	if err := csource.Write(&source, &header, e.Model, e.Options); err != nil {
		t.Fatal(err)
	}
	return source.String(), header.String()
}

// write writes both files into dir and returns the path of the source.
func (e export) write(t testing.TB, dir string) string {
	t.Helper()
	c, h := e.text(t)
	writeFile(t, dir, e.Options.Name+".h", h)
	return writeFile(t, dir, e.Options.Name+".c", c)
}

func writeFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// A machine builds one program from flags and source files, and returns what it prints.
type machine func(t *testing.T, args []string) []byte

func host(flags string) machine {
	return func(t *testing.T, args []string) []byte {
		program := filepath.Join(t.TempDir(), "program")
		oracle.Run(t, "gcc", slices.Concat(strict, strings.Fields(flags), args, []string{"-o", program})...)
		return oracle.Run(t, program)
	}
}

var sanitized = host("-fsanitize=address,undefined -fno-sanitize-recover=all")

// emulated returns a machine that prints, after the program's own lines, the instructions and
// the cycles of each run of a model.
func emulated(core board.Core) machine {
	return func(t *testing.T, args []string) []byte {
		oracle.Run(t, core.Compiler, "--version")
		oracle.Run(t, core.Emulator, "--version")
		printed, counts, err := core.Run(t.TempDir(), slices.Concat(strict, []string{"-O2", "-DBOARD"}, args)...)
		if err != nil {
			t.Fatal(err)
		}
		for run := range slices.Chunk(counts, 2) { // the second count is that between two runs
			printed = fmt.Appendln(printed, run[0].Instructions, run[0].Cycles)
		}
		return printed
	}
}

var cortexM4, cortexM55 = emulated(board.M4), emulated(board.M55)

// compare links the exports into one program, checks its outputs against the
// engine's, and returns the count of one run of each, if the machine counts.
func compare(t *testing.T, run machine, exports []export, args ...string) (counts []board.Count) {
	t.Helper()
	dir := t.TempDir()
	for _, e := range exports {
		args = append(args, e.write(t, dir))
	}
	printed := bytes.NewBuffer(run(t, append(args, writeFile(t, dir, "main.c", mainProgram(t, exports)))))
	for _, e := range exports {
		outputs := must(must(integer.NewEngine(e.Model)).Run(e.TestVectors...))
		for sample := range outputs[0].Shape()[0] {
			for i, y := range e.Outputs {
				want := fmt.Sprint(nettest.Codes(outputs[i])[sample*y.Size():][:y.Size()])
				got := must(printed.ReadString('\n'))
				if strings.TrimSpace(got) != strings.Trim(want, "[]") {
					t.Fatalf("%s, sample %d, output %d:\n got %.200s\nwant %.200s",
						e.Options.Name, sample, i, got, want[1:])
				}
			}
		}
		var failures int
		must(fmt.Fscanln(printed, &failures))
		if failures != 0 {
			t.Errorf("%s: its self test fails on %d vectors", e.Options.Name, failures)
		}
	}
	for _, e := range exports {
		var count board.Count
		for i := 0; printed.Len() > 0 && i < e.TestVectors[0].Shape()[0]; i++ {
			must(fmt.Fscanln(printed, &count.Instructions, &count.Cycles))
		}
		counts = append(counts, count)
	}
	return counts
}

func mainProgram(t *testing.T, exports []export) string {
	type port struct {
		ID, Macro string
		Type      integer.Type
		Input     bool
	}
	ports := func(kind string, tensors []*integer.Tensor) (ports []port) {
		for i, x := range tensors {
			id := kind
			if len(tensors) > 1 {
				id = fmt.Sprint(kind, i)
			}
			ports = append(ports, port{id, strings.ToUpper(id), x.Type, kind == "input"})
		}
		return ports
	}
	var models []map[string]any
	for _, e := range exports {
		models = append(models, map[string]any{
			"Name": e.Options.Name, "Macro": strings.ToUpper(e.Options.Name), "Stateful": len(e.States) > 0,
			"Ports": append(ports("input", e.Inputs), ports("output", e.Outputs)...),
		})
	}
	var text strings.Builder
	if err := template.Must(template.ParseFiles("testdata/main.tmpl")).Execute(&text, models); err != nil {
		t.Fatal(err)
	}
	return text.String()
}
