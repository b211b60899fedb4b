package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/board"
	"github.com/go-qat/qat/internal/nettest"
)

// countEach runs each model once on a Cortex-M4 and once on an M55, and returns what that took.
func countEach(models []*integer.Model) (times []csource.Time, err error) {
	dir, err := os.MkdirTemp("", "mcu")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	sources, err := writeProgram(dir, models)
	if err != nil {
		return nil, err
	}
	var counts [2][]board.Count
	for i, core := range []board.Core{board.M4, board.M55} {
		if counts[i], err = runProgram(core, filepath.Join(dir, core.Name), sources); err != nil {
			return nil, fmt.Errorf("%s: %w", core.Name, err)
		}
	}
	for i := range models {
		times = append(times, csource.Time{M4Cycles: counts[0][i].Cycles, M55Instructions: counts[1][i].Instructions})
	}
	return times, nil
}

// singleLayers returns a model for each layer of m that computes something from its inputs.
func singleLayers(m *integer.Model) (models []*integer.Model) {
	for _, l := range m.Layers {
		alone := nettest.Alone(l)
		alone.Small = m.Small
		if _, ok := l.Op.(*integer.Reshape); !ok && len(alone.Inputs) > 0 {
			models = append(models, alone)
		}
	}
	return models
}

// estimate returns the time of a model of one layer.
func estimate(m *integer.Model) csource.Time { return csource.Times(m)[0] }

// tolerance is the share of a count by which an estimate may miss it, beside the calls of the entry point.
const tolerance, entryCalls = 0.15, 100

func near(estimate, count int) bool {
	return float64(max(estimate-count, count-estimate)) <= tolerance*float64(count)+entryCalls
}

func nearOnBoth(estimate, count csource.Time) bool {
	return near(estimate.M4Cycles, count.M4Cycles) && near(estimate.M55Instructions, count.M55Instructions)
}

// miss returns how far an estimate is above a count.
func miss(estimate, count int) string {
	return fmt.Sprintf("%+.0f%%", 100*(float64(estimate)/float64(count)-1))
}

// printLayers prints the estimates for models of one layer beside their counts.
func printLayers(models []*integer.Model) error {
	counts, err := countEach(models)
	if err != nil {
		return err
	}
	fmt.Println("| Layer | Op | Output | M4 cycles | Estimate | M55 instructions | Estimate |")
	fmt.Println("|---|---|---|--:|--:|--:|--:|")
	within := 0
	for i, m := range models {
		l, e, count := m.Layers[0], estimate(m), counts[i]
		fmt.Printf("| %s | %s | %v %v | %d | %s | %d | %s |\n",
			l.Name, strings.TrimPrefix(fmt.Sprintf("%T", l.Op), "*integer."), l.Output.Type, l.Output.Shape,
			count.M4Cycles, miss(e.M4Cycles, count.M4Cycles),
			count.M55Instructions, miss(e.M55Instructions, count.M55Instructions))
		if nearOnBoth(e, count) {
			within++
		}
	}
	fmt.Printf("\n%d of %d layers are within %.0f%% on both.\n", within, len(models), 100*tolerance)
	return nil
}
