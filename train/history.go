package train

import (
	"maps"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/chart"
	"github.com/go-qat/qat/train/data"
)

// Curves returns each metric by epoch, as Keras's History does: "loss", and with
// "val_" before them those of the validation split that were always finite.
func (h *History) Curves() map[string][]float64 {
	curves := map[string][]float64{}
	for _, e := range h.Epochs {
		curves["loss"] = append(curves["loss"], e.Loss)
		for name, value := range e.Validation {
			curves["val_"+name] = append(curves["val_"+name], value)
		}
	}
	maps.DeleteFunc(curves, func(_ string, values []float64) bool {
		return len(values) < len(h.Epochs) || slices.ContainsFunc(values, func(v float64) bool {
			return math.IsNaN(v * 0)
		})
	})
	return curves
}

// HeldOut returns the samples that the run judged by and did not train on, or nil if there are none.
func (h *History) HeldOut() data.Source { return h.held }

// HTML draws the curves, which is how a notebook shows a history.
func (h *History) HTML() string { return "<div>" + chart.Curves(h.Curves()) + "</div>" }
