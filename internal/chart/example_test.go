package chart_test

import (
	"fmt"
	"strings"

	"github.com/go-qat/qat/internal/chart"
)

func ExampleCurves() {
	svg := chart.Curves(map[string][]float64{"loss": {0.9, 0.5}, "val_loss": {1, 0.7}, "val_accuracy": {0.6, 0.8}})
	fmt.Println(strings.Count(svg, "<svg"), "plots")
	// Output: 2 plots
}
