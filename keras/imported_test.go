package keras_test

import (
	"path/filepath"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
)

// On TensorFlow, Keras takes only booleans as the mask of attention.
func TestImportedAttentionRunsInKeras(t *testing.T) {
	folder := t.TempDir()
	oracle.Python(t, oracle.Runtimes, "testdata/masked_attention.py", folder)
	m := must(convert.Open(filepath.Join(folder, "attention.onnx")))(t).Model
	path := filepath.Join(folder, "attention.keras")
	check(t, keras.Save(m, path))
	var back handBack
	back.add(m, path, filepath.Join(folder, "inputs.npz"))
	back.run(t, lookups)
}
