package convert_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
)

// No package has TFLite Micro's headers, so the C++ is compiled with stand-ins. The package
// tflite tries the file and its arena on the real interpreter.
func TestArrayHoldsTheFile(t *testing.T) {
	t.Parallel()
	raw, dir := nettest.RawCases()[0], t.TempDir()
	m := must(raw.Model.WithRawInputs(raw.Type))
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, name := range []string{"net.cc", "net.tflite", "plain.c"} {
		if err := convert.Export(m, in(name), convert.Options{TestVectors: nettest.Inputs(0, m, 3)}); err != nil {
			t.Fatal(err)
		}
	}
	oracle.Run(t, "gcc", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fno-exceptions", "-I", dir, "-I", "testdata/micro",
		"testdata/micro/main.cc", in("net.cc"), in("plain.c"), "-o", in("program"))
	if !bytes.Equal(oracle.Run(t, in("program")), must(os.ReadFile(in("net.tflite")))) {
		t.Error("the array differs from the .tflite file")
	}
}
