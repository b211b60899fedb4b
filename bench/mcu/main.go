// Mcu counts what the C export of integer models takes on emulated microcontrollers. It prints
// the tables of docs/c.md, and fails if a core does not give the engine's integers.
//
//	go run ./bench/mcu [-cores M4,M55] [-max-ram BYTES] MODEL...
//
// It needs the compilers and emulators that .ci/run installs.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-qat/qat/budget"
	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/board"
)

var (
	cores    = flag.String("cores", "M0+,M4,M55,RV32IMC", "the cores to run on")
	optimize = flag.String("O", "2", "the compiler's level of optimization")
	maxRAM   = flag.Int("max-ram", 0, "a budget in `bytes`, as for qat convert")
)

// program counts one run, and then checks the outputs.
const program = `#include <stdio.h>

#include "model.h"

void mark(void);

int main(void)
{
    static uint8_t arena[MODEL_ARENA_BYTES];
    static int32_t output[MODEL_OUTPUT_SIZE];

#ifdef MODEL_STATE_BYTES
    static model_state state;

    model_reset(&state);
    mark();
    model_run(&state, model_test_input[0], (void *)output, arena);
#else
    mark();
    model_run(model_test_input[0], (void *)output, arena);
#endif
    mark();
    printf("%d wrong\n", (int)model_self_test(arena));
    return 0;
}
`

func main() {
	log.SetFlags(0)
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("want integer models, such as .tflite files")
	}
	fmt.Println("| Model | Core | Instructions | Cycles | Flash | RAM |\n|---|---|--:|--:|--:|--:|")
	for _, path := range flag.Args() {
		if err := measure(path); err != nil {
			log.Fatalf("%s: %v", path, err)
		}
	}
}

func measure(path string) error {
	opened, err := convert.Open(path)
	if err != nil {
		return err
	}
	m := opened.Frozen
	if m == nil || len(m.Inputs) != 1 || len(m.Outputs) != 1 {
		return errors.New("want an integer model with one input and one output")
	}
	if err := (budget.Limits{RAM: *maxRAM}).Hold(m); err != nil {
		return err
	}
	for name := range strings.SplitSeq(*cores, ",") {
		named := func(c board.Core) bool { return strings.TrimPrefix(c.Name, "Cortex-") == name }
		i := slices.IndexFunc(board.Cores, named)
		if i < 0 {
			return fmt.Errorf("unknown core %q", name)
		}
		count, flash, err := run(board.Cores[i], m)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		cycles := ""
		if board.Cores[i] == board.M4 {
			cycles = fmt.Sprint(count.Cycles)
		}
		fmt.Printf("| %s | %s | %d | %s | %d | %d |\n",
			filepath.Base(path), name, count.Instructions, cycles, flash, csource.RAM(m))
	}
	return nil
}

func run(core board.Core, m *integer.Model) (count board.Count, flash int, err error) {
	dir, err := os.MkdirTemp("", "mcu")
	if err != nil {
		return count, 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	vectors, err := convert.RandomCodes(m, 2, 1)
	if err != nil {
		return count, 0, err
	}
	source, main := filepath.Join(dir, "model.c"), filepath.Join(dir, "main.c")
	err = convert.Export(m, source, convert.Options{TestVectors: vectors})
	if err := errors.Join(err, os.WriteFile(main, []byte(program), 0o600)); err != nil {
		return count, 0, err
	}
	printed, counts, err := core.Run(dir, "-O"+*optimize, source, main)
	if err != nil {
		return count, 0, err
	}
	if string(printed) != "0 wrong\n" {
		return count, 0, fmt.Errorf("want the engine's integers, and the self test says %q", printed)
	}
	flash, _, err = core.Size(dir, "model_run", "-O"+*optimize, source)
	return counts[0], flash, err
}
