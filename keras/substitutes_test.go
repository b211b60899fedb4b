package keras_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
)

// TestModelsThatOnlyPythonRuns follows both pieces of advice that their refusals give.
func TestModelsThatOnlyPythonRuns(t *testing.T) {
	folder, archive := t.TempDir(), encoded(t, small(t), ".keras")
	withConfig := func(name, text string) string {
		return file(t, name, edited(t, archive, "config.json", func(string) string { return text }))
	}
	// The lines come from likenesses of the models, so that Python need start only once.
	check(t, os.Mkdir(filepath.Join(folder, "folder"), 0o700))
	args, lines := []string{folder}, map[string]string{}
	for name, path := range map[string]string{
		"custom.keras":     withConfig("m.keras", sequential("2", entry("Lambda", `"name":"f"`))),
		"subclassed.keras": withConfig("m.keras", entry("Subclassed", "")),
		"folder":           filepath.Join(folder, "folder"),
	} {
		_, err := keras.Load(path)
		refused(t, err, "\n\t")
		_, advice, _ := strings.Cut(err.Error(), "\n\t")
		lines[name], _, _ = strings.Cut(advice, "\n")
		args = append(args, name, lines[name])
	}
	oracle.Python(t, oracle.TensorFlow, "testdata/custom.py", args...)
	for name, line := range lines {
		path := filepath.Join(folder, name)
		_, err := keras.Load(path)
		refused(t, err, line)
		matches(t, must(convert.Open(path+".tflite"))(t).Model, path+".npz")
	}

	path := filepath.Join(folder, "custom.keras")
	substitutes := map[string]json.RawMessage{
		"shift": []byte(`[` + entry("Rescaling", `"scale":0.25`) + `,` + entry("Rescaling", `"scale":1,"offset":-1`) + `]`),
		"Gated": []byte(entry("Dense", `"units":5,"activation":"relu"`)),
	}
	m := must(keras.Load(path, keras.Options{Substitutes: substitutes}))(t)
	matches(t, m, path+".npz")
	roundTrip(t, m, filepath.Join(folder, "stock.keras"))

	substitutes["Gated"] = []byte(`{"class_name":"Dense"}`)
	if !sameWeights(m, must(keras.Load(path, keras.Options{Substitutes: substitutes}))(t)) {
		t.Error("a substitute without a config has other weights")
	}
	faults := map[string]string{`"Dense"`: "want a layer such as", entry("Dense", `"units":4`): "want shape"}
	for text, words := range faults {
		substitutes["Gated"] = []byte(text)
		_, err := keras.Load(path, keras.Options{Substitutes: substitutes})
		refused(t, err, words)
	}
}
