package floatmodel

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
)

var update = flag.Bool("update", false, "rewrite the table of operators in docs/onnx.md")

func TestManualListsTheOperators(t *testing.T) {
	table := "| Group | Float operators |\n|---|---|\n"
	for _, g := range groups() {
		table += fmt.Sprintf("| %s | `%s` |\n", g.title, strings.Join(slices.Sorted(maps.Keys(g.operators)), "`, `"))
	}
	oracle.CheckTable(t, "onnx.md", table, *update)
}
