package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/board"
)

// program runs each model between two marks, and then names those whose outputs are wrong.
const program = `#include <stdio.h>

%s
void mark(void);
static int32_t arena[%d], outputs[%d];

int main(void)
{
%s    mark();
%s%s    return 0;
}
`

// writeProgram writes the models as net0, net1 and so on, and then their program. It returns the sources.
func writeProgram(dir string, models []*integer.Model) (sources []string, err error) {
	var includes, resets, calls, checks strings.Builder
	arena, outputs := 0, 0
	for i, m := range models {
		name := fmt.Sprint("net", i)
		vectors, err := convert.RandomCodes(m, 2, 1)
		if err != nil {
			return nil, err
		}
		sources = append(sources, filepath.Join(dir, name+".c"))
		if err := convert.Export(m, sources[i], convert.Options{TestVectors: vectors}); err != nil {
			return nil, err
		}
		fmt.Fprintf(&includes, "#include \"%s.h\"\n", name)
		if len(m.States) > 0 {
			fmt.Fprintf(&resets, "    static %[1]s_state %[1]s_kept;\n    %[1]s_reset(&%[1]s_kept);\n", name)
		}
		ports, words := arguments(name, m)
		fmt.Fprintf(&calls, "    %s_run(%s, arena);\n    mark();\n", name, strings.Join(ports, ", "))
		fmt.Fprintf(&checks, "    if (%[1]s_self_test(arena) != 0)\n        puts(\"%[1]s\");\n", name)
		arena, outputs = max(arena, csource.RAM(m)), max(outputs, words)
	}
	main := filepath.Join(dir, "main.c")
	text := fmt.Sprintf(program, &includes, arena/4+1, outputs, &resets, &calls, &checks)
	return append(sources, main), os.WriteFile(main, []byte(text), 0o600)
}

// arguments returns those of a model's entry point before the arena, and the words that its outputs take.
func arguments(name string, m *integer.Model) (all []string, words int) {
	if len(m.States) > 0 {
		all = append(all, "&"+name+"_kept")
	}
	for i := range m.Inputs {
		suffix := ""
		if len(m.Inputs) > 1 {
			suffix = fmt.Sprint(i)
		}
		all = append(all, fmt.Sprintf("%s_test_input%s[0]", name, suffix))
	}
	for _, y := range m.Outputs {
		all = append(all, fmt.Sprintf("(void *)(outputs + %d)", words))
		words += y.Size()
	}
	return all, words
}

// runProgram builds in dir what writeProgram wrote, and returns the count of each model.
func runProgram(core board.Core, dir string, sources []string) ([]board.Count, error) {
	wrong, counts, err := core.Run(dir, append([]string{"-O" + *optimize, "-pipe"}, sources...)...)
	switch {
	case err != nil:
		return nil, err
	case len(wrong) > 0:
		return nil, fmt.Errorf("want the engine's integers, got others from %s", strings.Fields(string(wrong)))
	case len(counts) != len(sources)-1:
		return nil, fmt.Errorf("want %d counts, got %d", len(sources)-1, len(counts))
	}
	return counts, nil
}
