package notebook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/parser"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
)

const module = "github.com/go-qat/qat/"

// The program shows a cell's last expression as the kernel would.
const program = `package main

import "fmt"

%s

func show(result any) {
	if rich, ok := result.(interface{ HTML() string }); ok {
		result = rich.HTML()
	}
	fmt.Println(result)
}

func Cells() {
%s
}

func main() { Cells() }
`

const loader = `package main

import (
	"os"
	"plugin"
)

func main() {
	p, err := plugin.Open(os.Args[1])
	if err != nil {
		panic(err)
	}
	cells, err := p.Lookup("Cells")
	if err != nil {
		panic(err)
	}
	cells.(func())()
}
`

// translate returns the notebook's cells as a Go program.
func translate(t *testing.T) string {
	var notebook struct {
		Cells []struct {
			Type   string   `json:"cell_type"`
			Source []string `json:"source"`
		} `json:"cells"`
	}
	text, err := os.ReadFile("tour.ipynb")
	if err == nil {
		err = json.Unmarshal(text, &notebook)
	}
	if err != nil {
		t.Fatal(err)
	}
	var imports, body string
	for _, cell := range notebook.Cells {
		lines := cell.Source
		if cell.Type != "code" {
			continue
		}
		if strings.HasPrefix(lines[0], "import") {
			imports += strings.ReplaceAll(strings.Join(lines, ""), "../../", module) + "\n"
			continue
		}
		if _, err := parser.ParseExpr(lines[len(lines)-1]); err == nil {
			lines[len(lines)-1] = "show(" + lines[len(lines)-1] + ")"
		}
		body += strings.Join(lines, "") + "\n"
	}
	return fmt.Sprintf(program, imports, body)
}

func write(t *testing.T, source string) string {
	path := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCells(t *testing.T) {
	cells := write(t, translate(t))
	shown := oracle.Run(t, "go", "run", cells)
	for what, want := range map[string]string{
		"the model":      "<td>Conv2D</td>",
		"the history":    "<div><svg",
		"the report":     `<div class="qat-report">`,
		"the FixedPoint": "<td>127 (3.96875)</td>",
	} {
		if !bytes.Contains(shown, []byte(want)) {
			t.Errorf("%s is not shown with %q", what, want)
		}
	}

	// The kernel builds what it imports as a plugin. Dynamic linking takes a register
	// from assembly, so the same bits from training show that the kernels survive it.
	t.Run("plugin", func(t *testing.T) {
		if testing.Short() || runtime.GOOS == "windows" {
			t.Skip("it compiles every package anew, and Windows has no plugins")
		}
		oracle.Run(t, "cc", "--version")
		t.Setenv("CGO_ENABLED", "1")
		library := filepath.Join(t.TempDir(), "cells.so")
		oracle.Run(t, "go", "build", "-buildmode=plugin", "-o", library, cells)
		got := oracle.Run(t, "go", "run", write(t, loader), library)
		if !bytes.Equal(got, shown) {
			t.Errorf("as a plugin the cells show %d bytes that differ from the program's %d", len(got), len(shown))
		}
	})
}
