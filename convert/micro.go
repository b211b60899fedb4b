package convert

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
)

// microFormat returns the format of a .tflite file as an array in C++, for TFLite Micro.
func microFormat(extension string) Format {
	return Format{
		Extension: extension,
		FloatIO:   true,
		RawInput:  true,
		Special:   true,
		targets:   tflite.Targets(),
		header:    ".hpp",
		textBytes: 24,
		write: func(out output, m *integer.Model, o Options) error {
			array, err := microArray(m, o.FloatIO)
			if err != nil {
				return err
			}
			return csource.WriteArray(out, out.header, m, array, o.source(out.name))
		},
		exactness: func(m *integer.Model) ([]string, string) {
			runtimes, _, _ := tflite.Exactness(m) // a model that cannot be written is exact nowhere
			return slices.DeleteFunc(runtimes, func(name string) bool { return strings.Contains(name, "LiteRT") }), ""
		},
		memory: func(m *integer.Model) (flash, ram int, err error) {
			array, err := microArray(m, false)
			return len(array.File), array.CMSISArena, err
		},
	}
}

func microArray(m *integer.Model, floatIO bool) (csource.Array, error) {
	var file bytes.Buffer
	if err := tflite.Write(&file, m, tflite.Options{FloatIO: floatIO}); err != nil {
		return csource.Array{}, err
	}
	needs, err := tflite.NeedsOnMicro(file.Bytes())
	return csource.Array{
		File: file.Bytes(), FloatIO: floatIO,
		Operators: needs.Operators, Variables: needs.Variables, Arena: needs.Arena, CMSISArena: needs.CMSISArena,
	}, err
}
