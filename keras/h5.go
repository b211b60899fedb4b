package keras

import (
	"fmt"
	"io"
	"strings"

	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/layers"
)

func parseH5(data []byte) (*contents, error) {
	f, err := kerasfile.ParseH5(data)
	if err != nil {
		return nil, err
	}
	texts := map[string][]byte{}
	for _, name := range []string{"quantization", "history", "keras_version", writerKey} {
		if texts[name], err = f.Text(name); err != nil {
			return nil, err
		}
	}
	c := &contents{
		config: f.Config, training: f.Training, weights: f.Weights, iterations: iterations(f.Root),
		quantization: texts["quantization"], history: texts["history"],
		version: string(texts["keras_version"]), ours: string(texts[writerKey]) == writer,
	}
	if !quantizeml.Recognize(f.Config) {
		return c, nil
	}
	float, widths, err := quantizeml.Float(data)
	if err != nil {
		return nil, err
	}
	if f, err = kerasfile.ParseH5(float); err != nil {
		return nil, err
	}
	c.config, c.weights, c.origin, c.widths = f.Config, f.Weights, data, &widths
	return c, nil
}

func writeH5(w io.Writer, m *layers.Model, s standIns) error {
	config, err := encodeModel(m, s, true)
	if err != nil {
		return err
	}
	documents := map[string]any{"model_config": config}
	compiled := encodeCompiled(m)
	if compiled != nil {
		compiled["optimizer_config"], compiled["metrics"], compiled["weighted_metrics"] = compiled["optimizer"], nil, nil
		delete(compiled, "optimizer")
		documents["training_config"] = compiled
	}
	if m.Quantization() != nil {
		documents["quantization"] = encodeQuantization(m)
	}
	if m.History != nil {
		documents["history"] = m.History
	}
	var weights []kerasfile.LayerWeights
	for _, l := range s.layout().layers(m.Network()) {
		own := kerasfile.LayerWeights{Layer: kerasName(l)}
		for i, v := range s.layout().listOrder(l) {
			own.Paths = append(own.Paths, fmt.Sprintf("%d_%s", i, strings.ReplaceAll(v.Name, "/", "_")))
			own.Arrays = append(own.Arrays, hdf5.NewNumbers(v.Shape, v.Values()))
		}
		weights = append(weights, own)
	}
	root, err := kerasfile.NewH5(documents, map[string]string{"keras_version": writtenVersion, writerKey: writer}, weights)
	if err != nil {
		return err
	}
	root.Group("model_weights").SetAttr("name", hdf5.NewString(kerasName(m.Network())))
	return hdf5.Write(w, root)
}
