package keras

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/internal/naming"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
)

// lossClasses holds Keras's own losses. Those from CTC on came with Keras 3.
var lossClasses = []string{
	"SparseCategoricalCrossentropy", "CategoricalCrossentropy", "BinaryCrossentropy", "BinaryFocalCrossentropy",
	"CategoricalFocalCrossentropy", "KLDivergence", "Poisson", "Hinge", "SquaredHinge", "CategoricalHinge",
	"MeanSquaredError", "MeanAbsoluteError", "MeanAbsolutePercentageError", "MeanSquaredLogarithmicError",
	"CosineSimilarity", "LogCosh", "Huber",
	"CTC", "Dice", "Tversky", "Circle", "SparseCategoricalFocalCrossentropy", "CategoricalGeneralizedCrossEntropy",
}

// lossAliases holds the short and the old names of losses.
var lossAliases = map[string]string{
	"mse": "mean_squared_error", "mae": "mean_absolute_error", "bce": "binary_crossentropy",
	"mape": "mean_absolute_percentage_error", "msle": "mean_squared_logarithmic_error", "logcosh": "log_cosh",
	"kld": "kl_divergence", "kullback_leibler_divergence": "kl_divergence", "huber_loss": "huber",
}

// Beside the model's config, we keep losses that stock Keras could not load, and the keys
// of outputs that were a dict and are written as a list.
const lossesKey, outputKeysKey = "qat_losses", "qat_output_keys"

func lossClass(name string) int {
	return slices.IndexFunc(lossClasses, func(class string) bool { return naming.SnakeCase(class) == name })
}

// compiled returns what m, whose config is root, was compiled with.
func (d *decoder) compiled(c *contents, root object, m *layers.Model) layers.Compiled {
	config, _ := kerasfile.ParseJSON(c.training) // these are only defaults
	if config == nil {
		config = root.Object("compile_config")
	}
	compiled := layers.Compiled{Optimizer: decodeOptimizer(config)}
	compiled.Optimizer.Iterations = c.iterations
	names := m.OutputNames()
	keys := sortedKeys(root.Object("config").Object("output_layers"))
	if len(keys) == len(names) {
		compiled.OutputKeys = keys
	}
	// perOutput reads one value for all outputs, a list, or a table by key or by name.
	perOutput := func(value any, i int) any {
		if list, ok := value.([]any); ok && len(list) == len(names) {
			return list[i]
		}
		table := kerasfile.AsObject(value)
		if table == nil || table["class_name"] != nil {
			return value
		}
		if compiled.OutputKeys != nil && table[compiled.OutputKeys[i]] != nil {
			return table[compiled.OutputKeys[i]]
		}
		return table[names[i]]
	}
	for i := range names {
		loss := d.loss(perOutput(config["loss"], i))
		if weight, ok := perOutput(config["loss_weights"], i).(float64); ok && loss.Name != "" {
			loss.Weight = weight
		}
		// Keras 2 reads the logits behind an activation, whatever it is told.
		activation, _ := plans.Float(m).Activation(plans.Float(m).Outputs[i])
		if d.keras2 && activation != "" {
			loss.FromLogits = false
		}
		compiled.Losses = append(compiled.Losses, loss)
	}
	if !slices.ContainsFunc(compiled.Losses, func(loss layers.Loss) bool { return loss.Name != "" }) {
		compiled.Losses = nil
	}
	if ours, ok := reread[layers.Loss](root.List(lossesKey)); ok && len(ours) == len(names) {
		compiled.Losses = ours
	}
	if ours, ok := reread[string](root.List(outputKeysKey)); ok && len(ours) == len(names) {
		compiled.OutputKeys = ours
	}
	return compiled
}

// retype decodes a list from JSON again, as a list of T.
func reread[T any](list []any) (typed []T, ok bool) {
	text, err := json.Marshal(list)
	ok = err == nil && json.Unmarshal(text, &typed) == nil
	return typed, ok
}

func (d *decoder) loss(value any) layers.Loss {
	if value == nil {
		return layers.Loss{Weight: 0.0}
	}
	name, _ := value.(string)
	entry := kerasfile.AsObject(value)
	name = cmp.Or(name, entry.Text("config"), entry.Text("class_name"), "unnamed")
	loss := layers.Loss{Name: naming.SnakeCase(name), Weight: 1.0}
	loss.Name = cmp.Or(lossAliases[loss.Name], loss.Name)

	class := lossClass(loss.Name)
	module, hasModule := entry["module"]
	text, _ := module.(string)
	if class < 0 || hasModule && !strings.Contains(text, "keras") || d.keras2 && class >= lossClass("ctc") {
		return layers.Loss{Name: name[strings.LastIndex(name, ">")+1:], Weight: 1.0, Custom: true}
	}
	config := entry.Object("config")
	loss.FromLogits, loss.LabelSmoothing = config["from_logits"] == true, config.Number("label_smoothing")
	loss.Settings = otherSettings(config, "name", "fn", "dtype", "from_logits", "label_smoothing")
	reduction := config["reduction"]
	if reduction == "auto" || reduction == "sum_over_batch_size" {
		loss.Settings = otherSettings(loss.Settings, "reduction")
	}
	if config["axis"] == -1.0 && loss.Name != "dice" && loss.Name != "tversky" { // their default is all axes
		loss.Settings = otherSettings(loss.Settings, "axis")
	}
	return loss
}

// otherSettings returns the settings that are neither null nor among those taken.
func otherSettings(config object, taken ...string) (others map[string]any) {
	for key, value := range config {
		entry := kerasfile.AsObject(value)
		if strings.HasPrefix(entry.Text("class_name"), "__") { // a tuple, an array or a tensor
			value = entry.Object("config")["value"]
		}
		if value == nil || slices.Contains(taken, key) {
			continue
		}
		if others == nil {
			others = map[string]any{}
		}
		others[key] = value
	}
	return others
}

// encodeCompiled returns nil unless stock Keras knows the losses and the optimizer.
func encodeCompiled(m *layers.Model) object {
	c := m.Compiled
	if len(c.Losses) != len(m.Network().Outputs) { // to Keras, the states are outputs too
		return nil
	}
	var losses, weights []any
	for _, loss := range c.Losses {
		class := lossClass(loss.Name)
		if class < 0 || loss.Custom {
			return nil
		}
		config := object{}
		maps.Copy(config, loss.Settings)
		if loss.FromLogits {
			config["from_logits"] = true
		}
		if loss.LabelSmoothing != 0 {
			config["label_smoothing"] = loss.LabelSmoothing
		}
		losses = append(losses, serialized("keras.losses", lossClasses[class], withDecimalPoints(config)))
		weights = append(weights, loss.Share())
	}
	optimizer := encodeOptimizer(c.Optimizer)
	if losses == nil || optimizer == nil {
		return nil
	}
	return object{"loss": singleOrList(losses), "loss_weights": weights, "optimizer": optimizer}
}

// serialized returns an object of Python as Keras 3 writes it.
func serialized(module string, class, config any) object {
	return object{"module": module, "class_name": class, "config": config}
}

// withDecimalPoints writes a config's whole numbers as 1.0 and not as 1. Keras
// insists on floats for all but counts and indices.
func withDecimalPoints(config object) object {
	whole := []string{"axis", "ignore_class", "ema_overwrite_frequency", "gradient_accumulation_steps"}
	for key, value := range config {
		if n, ok := value.(float64); ok && n == math.Trunc(n) && !slices.Contains(whole, key) {
			config[key] = json.Number(strconv.FormatFloat(n, 'f', 1, 64))
		}
	}
	return config
}
