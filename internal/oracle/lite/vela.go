package lite

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
)

// OnCPU compiles each file for an Ethos-U55 with Vela. For one that leaves
// operators on the CPU, or does not compile, it returns what Vela said.
func OnCPU(t testing.TB, files ...[]byte) (reasons []string) {
	t.Helper()
	dir := t.TempDir()
	var paths []string
	for i, file := range files {
		paths = append(paths, filepath.Join(dir, fmt.Sprint(i, ".tflite")))
		if err := os.WriteFile(paths[i], file, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	printed := oracle.Python(t, oracle.Vela, oracle.Root("internal", "oracle", "lite", "testdata", "place.py"), paths...)
	if err := json.Unmarshal(printed, &reasons); err != nil || len(reasons) != len(files) {
		t.Fatalf("got %q for %d files: %v", printed, len(files), err)
	}
	return reasons
}
