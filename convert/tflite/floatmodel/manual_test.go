package floatmodel

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/internal/oracle"
)

var update = flag.Bool("update", false, "rewrite the table of float operators in docs/tflite.md")

func TestManualListsTheOperators(t *testing.T) {
	table := "| Group | Float operators |\n|---|---|\n"
	for _, g := range groups() {
		var names []string
		for op := range g.operators {
			names = append(names, strings.Replace(op.String(), schema.Custom.String(), transposeConvBias, 1))
		}
		slices.Sort(names)
		table += fmt.Sprintf("| %s | `%s` |\n", g.title, strings.Join(names, "`, `"))
	}
	oracle.CheckTable(t, "tflite.md", table, *update)
}
