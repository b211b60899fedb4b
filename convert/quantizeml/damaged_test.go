package quantizeml_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/keras"
)

// TestDamagedConfig changes digits of the model's config. Each file must freeze
// to a valid model or give an error, and some must do each.
func TestDamagedConfig(t *testing.T) {
	t.Parallel()
	file, path := must(os.ReadFile("testdata/residual-4-axis.h5")), filepath.Join(t.TempDir(), "m.h5")
	var digits []int
	for i := bytes.Index(file, []byte(`{"class_name"`)); file[i] != 0; i++ {
		if file[i] >= '0' && file[i] <= '9' {
			digits = append(digits, i)
		}
	}
	const tries = 200
	rng, refused := rand.New(rand.NewPCG(1, 1)), 0
	for range tries {
		damaged := bytes.Clone(file)
		damaged[digits[rng.IntN(len(digits))]] = byte('0' + rng.IntN(10))
		if err := os.WriteFile(path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		m, err := keras.Load(path)
		if err == nil {
			_, err = convert.Freeze(m)
		}
		if err != nil {
			refused++
		}
	}
	if refused == 0 || refused == tries {
		t.Errorf("%d of %d files were refused", refused, tries)
	}
}
