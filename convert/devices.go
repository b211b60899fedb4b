package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/integer"
)

// A review returns sentences on what a device would and would not run of a model.
type review func(m *integer.Model) []string

// Devices returns the names that [Review] knows.
func Devices() (names []string) {
	for _, f := range formats {
		names = slices.AppendSeq(names, maps.Keys(f.devices))
	}
	slices.Sort(names)
	return names
}

// Review returns sentences on which of a model's layers the named device would
// run, and why not the others. The model's target must export to the device's format.
func Review(m *integer.Model, device string) ([]string, error) {
	for _, f := range formats {
		review, ok := f.devices[device]
		if !ok {
			continue
		}
		if err := f.Check(m.Target); err != nil {
			return nil, fmt.Errorf("%s runs %s files: %w", device, f.Extension, err)
		}
		_, held := f.split(m)
		return review(held), nil
	}
	return nil, fmt.Errorf("unknown device %q: want one of %s", device, strings.Join(Devices(), ", "))
}

func reviewAkida(m *integer.Model) (sentences []string) {
	for _, reason := range quantizeml.Akida(m) {
		sentences = append(sentences, "Akida refuses "+reason)
	}
	if sentences == nil {
		return []string{"Akida takes every layer"}
	}
	return sentences
}
