// Mcu counts what the C export of integer models takes on emulated microcontrollers. It prints
// the tables of docs/c.md, and fails if a core does not give the engine's integers.
//
//	go run ./bench/mcu [-cores M4,M55] [-max-ram BYTES] MODEL...
//
// A model is a file, or one of the built-in networks: plain, conv1d, separable and gru.
//
// With -layers it sets the estimates of [csource.Times] beside the count of each layer, of the models or else of
// random layers that the estimates were not fitted to. After a change to a kernel, fit them again:
//
//	go run ./bench/mcu -fit convert/csource/rates.go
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
	"github.com/go-qat/qat/report"
)

var (
	cores    = flag.String("cores", "M0+,M4,M55,RV32IMC", "the cores to run on")
	optimize = flag.String("O", "2", "the compiler's level of optimization")
	maxRAM   = flag.Int("max-ram", 0, "a budget in `bytes`, as for qat convert")
	byLayer  = flag.Bool("layers", false, "compare each layer's estimates with its counts")
	rateFile = flag.String("fit", "", "fit the estimates' rates, and write them to this `file`")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := bench(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func bench(names []string) error {
	const unseenRounds = 8
	switch {
	case *rateFile != "":
		return fit(*rateFile)
	case len(names) == 0 && *byLayer:
		return printLayers(unseenLayers(unseenRounds))
	case len(names) == 0:
		return errors.New("want integer models, such as .tflite files")
	case !*byLayer:
		fmt.Println("| Model | Core | Instructions | Cycles | For each multiply-add | Estimate | Flash | RAM |")
		fmt.Println("|---|---|--:|--:|--:|--:|--:|--:|")
	}
	for _, name := range names {
		if err := measure(name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// open returns one of [networks], or else the integer model in a file.
func open(name string) (*integer.Model, error) {
	for _, n := range networks() {
		if n.name == name {
			return n.freeze()
		}
	}
	opened, err := convert.Open(name)
	if err != nil {
		return nil, err
	}
	if opened.Frozen == nil {
		return nil, errors.New("want an integer model, got a float one")
	}
	return opened.Frozen, nil
}

func measure(path string) error {
	m, err := open(path)
	if err != nil {
		return err
	}
	if *byLayer {
		return printLayers(singleLayers(m))
	}
	if err := (budget.Limits{RAM: *maxRAM}).Hold(m); err != nil {
		return err
	}
	costs, err := report.Inspect(m, 0)
	if err != nil {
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
		cycles, each, estimate := "", "", ""
		switch board.Cores[i] {
		case board.M4:
			cycles, estimate = fmt.Sprint(count.Cycles), miss(costs.M4Cycles, count.Cycles)
			each = fmt.Sprintf("%.2f", float64(count.Cycles)/float64(costs.MACs))
		case board.M55:
			estimate = miss(costs.M55Instructions, count.Instructions)
		}
		fmt.Printf("| %s | %s | %d | %s | %s | %s | %d | %d |\n",
			filepath.Base(path), name, count.Instructions, cycles, each, estimate, flash, csource.RAM(m))
	}
	return nil
}

func run(core board.Core, m *integer.Model) (count board.Count, flash int, err error) {
	dir, err := os.MkdirTemp("", "mcu")
	if err != nil {
		return count, 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	sources, err := writeProgram(dir, []*integer.Model{m})
	if err != nil {
		return count, 0, err
	}
	counts, err := runProgram(core, dir, sources)
	if err != nil {
		return count, 0, err
	}
	flash, _, err = core.Size(dir, "net0_run", "-O"+*optimize, sources[0])
	return counts[0], flash, err
}
