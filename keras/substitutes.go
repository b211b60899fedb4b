package keras

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/go-qat/qat/internal/kerasfile"
)

// Lines of Python that turn what only Python can run into a file that package convert opens.
const (
	exportModel  = `open("model.tflite", "wb").write(tf.lite.TFLiteConverter.from_keras_model(model).convert())`
	exportFolder = `open("model.tflite", "wb").write(tf.lite.TFLiteConverter.from_saved_model(%q).convert())`
	exportAdvice = "Export it from Python with this line, and give qat the .tflite file:\n\timport tensorflow as tf; "
)

// unknownLayers returns the one error that names every layer that is not supported.
func (d *decoder) unknownLayers() error {
	var all []string
	for _, class := range sortedKeys(d.unknown) {
		all = append(all, fmt.Sprintf("%s (%s)", class, strings.Join(d.unknown[class], ", ")))
	}
	return fmt.Errorf("unsupported layers: %s. %s\n"+
		`Or name a stock layer for each under "substitutes" in --config, or write it in Go and call layers.Register`,
		strings.Join(all, "; "), exportAdvice+exportModel)
}

// setSubstitutes parses [Options.Substitutes].
func (d *decoder) setSubstitutes(given map[string]json.RawMessage) error {
	d.substitutes, d.substituted = map[string]object{}, map[string]bool{}
	for _, key := range sortedKeys(given) {
		var value any
		if err := json.Unmarshal(given[key], &value); err != nil {
			return fmt.Errorf("the substitute for %q: %w", key, err)
		}
		entry := kerasfile.AsObject(value)
		if list, ok := value.([]any); ok {
			entry = object{"class_name": "Sequential", "config": map[string]any{"layers": list}}
		}
		if entry.Text("class_name") == "" {
			return fmt.Errorf(`the substitute for %q: want a layer such as `+
				`{"class_name": "Rescaling", "config": {"scale": 0.5}} or a list of them, got %s`, key, given[key])
		}
		d.substitutes[key] = entry
	}
	return nil
}

// substitute returns the entry that is to be read in place of one in the file, or nil.
func (d *decoder) substitute(entry object) object {
	class, own := entry.Text("class_name"), entry.Object("config")
	for _, key := range []string{own.Text("name"), class, class[strings.LastIndex(class, ">")+1:]} {
		found := maps.Clone(d.substitutes[key])
		if found == nil {
			continue
		}
		d.substituted[key] = true
		config := map[string]any{}
		switch {
		case found["config"] != nil:
			maps.Copy(config, found.Object("config"))
			config["name"], config["trainable"] = own["name"], own["trainable"]
		case class == "Lambda": // whose settings are its code
			config["name"] = own["name"]
		default:
			maps.Copy(config, own)
		}
		found["config"] = config
		return found
	}
	return nil
}

// checkSubstitutes reports a substitute that nothing was replaced by.
func (d *decoder) checkSubstitutes() error {
	for _, key := range sortedKeys(d.substitutes) {
		if !d.substituted[key] {
			return fmt.Errorf("there is a substitute for %q, which is neither the name nor the class of a layer", key)
		}
	}
	return nil
}
