package keras

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/internal/naming"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
)

// lossClasses holds Keras's own losses. Those from CTC on came with Keras 3.
var lossClasses = []string{
	"SparseCategoricalCrossentropy", "CategoricalCrossentropy", "BinaryCrossentropy", "BinaryFocalCrossentropy",
	"CategoricalFocalCrossentropy", "KLDivergence", "Poisson", "Hinge", "SquaredHinge", "CategoricalHinge", "MeanSquaredError",
	"MeanAbsoluteError", "MeanAbsolutePercentageError", "MeanSquaredLogarithmicError", "CosineSimilarity", "LogCosh", "Huber",
	"CTC", "Dice", "Tversky", "Circle", "SparseCategoricalFocalCrossentropy", "CategoricalGeneralizedCrossEntropy",
}

// lossAliases holds the short and the old names of losses.
var lossAliases = map[string]string{
	"mse": "mean_squared_error", "mae": "mean_absolute_error", "bce": "binary_crossentropy",
	"mape": "mean_absolute_percentage_error", "msle": "mean_squared_logarithmic_error", "logcosh": "log_cosh",
	"kld": "kl_divergence", "kullback_leibler_divergence": "kl_divergence", "huber_loss": "huber",
}

// optimizerClasses holds the optimizers that we write back.
var optimizerClasses = []string{"SGD", "Adam", "AdamW", "RMSprop", "Nadam", "Adamax", "Adagrad", "Adadelta", "Lion", "Lamb", "Ftrl", "Adafactor"}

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
	if keys := sortedKeys(root.Object("config").Object("output_layers")); len(keys) == len(names) {
		compiled.OutputKeys = keys
	}
	// perOutput reads one value for all outputs, a list, or a table by key or by name.
	perOutput := func(value any, i int) any {
		if entry := kerasfile.AsObject(value); entry["class_name"] == "__tuple__" {
			value = entry.Object("config")["value"]
		}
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
		if activation, _ := plans.Float(m).Activation(plans.Float(m).Outputs[i]); d.keras2 && activation != "" {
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

// reread gives a list from JSON its type.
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
	if text, _ := module.(string); class < 0 || hasModule && !strings.Contains(text, "keras") || d.keras2 && class >= lossClass("ctc") {
		return layers.Loss{Name: name[strings.LastIndex(name, ">")+1:], Weight: 1.0, Custom: true}
	}
	config := entry.Object("config")
	loss.FromLogits, loss.LabelSmoothing = config["from_logits"] == true, config.Number("label_smoothing")
	loss.Settings = otherSettings(config, "name", "fn", "dtype", "from_logits", "label_smoothing")
	if reduction := config["reduction"]; reduction == "auto" || reduction == "sum_over_batch_size" {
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
		if entry := kerasfile.AsObject(value); strings.HasPrefix(entry.Text("class_name"), "__") { // a tuple, an array or a tensor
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

func decodeOptimizer(config object) layers.Optimizer {
	optimizer := config.Object("optimizer")
	if optimizer == nil {
		optimizer = config.Object("optimizer_config")
	}
	if inner := optimizer.Object("config").Object("inner_optimizer"); inner != nil {
		optimizer = inner // of mixed precision
	}
	class, o := cmp.Or(optimizer.Text("class_name"), config.Text("optimizer")), optimizer.Object("config")
	taken := []string{"name", "lr", "momentum", "nesterov", "weight_decay", "beta_1", "beta_2", "epsilon", "jit_compile", "is_legacy_optimizer"}
	schedule := o.Object("learning_rate")
	if schedule == nil {
		taken = append(taken, "learning_rate")
	}
	return layers.Optimizer{
		Name:         strings.ToLower(class[strings.LastIndex(class, ">")+1:]),
		LearningRate: cmp.Or(o.Number("learning_rate"), o.Number("lr"), schedule.Object("config").Number("initial_learning_rate")),
		Momentum:     o.Number("momentum"), Nesterov: o["nesterov"] == true, WeightDecay: o.Number("weight_decay"),
		Beta1: o.Number("beta_1"), Beta2: o.Number("beta_2"), Epsilon: o.Number("epsilon"),
		Settings: otherSettings(o, taken...),
	}
}

// iterations returns the steps that a file's optimizer has taken, which are the first of its state.
func iterations(file *hdf5.Group) int {
	count := file.Dataset("optimizer/vars/0")
	if state := file.Group("optimizer_weights"); state != nil {
		if all, _ := kerasfile.Names(state, "weight_names"); len(all) > 0 {
			count = state.Dataset(all[0])
		}
	}
	if count == nil || count.Len() != 1 {
		return 0
	}
	values, err := count.Float32s()
	if err != nil || !(values[0] >= 0 && values[0] < 1<<31) {
		return 0
	}
	return int(values[0])
}

// encodeCompiled returns nil unless stock Keras knows the losses and the optimizer.
func encodeCompiled(c layers.Compiled) object {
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
		losses = append(losses, object{"module": "keras.losses", "class_name": lossClasses[class], "config": withPoints(config)})
		weights = append(weights, loss.Share())
	}
	optimizer := encodeOptimizer(c.Optimizer)
	if losses == nil || optimizer == nil {
		return nil
	}
	return object{"loss": bare(losses), "loss_weights": weights, "optimizer": optimizer}
}

func encodeOptimizer(o layers.Optimizer) object {
	i := slices.IndexFunc(optimizerClasses, func(class string) bool { return strings.EqualFold(class, cmp.Or(o.Name, "rmsprop")) })
	if i < 0 {
		return nil
	}
	config := object{}
	for key, value := range map[string]float64{
		"learning_rate": o.LearningRate, "momentum": o.Momentum, "weight_decay": o.WeightDecay,
		"beta_1": o.Beta1, "beta_2": o.Beta2, "epsilon": o.Epsilon,
	} {
		if value != 0 {
			config[key] = value
		}
	}
	if o.Nesterov {
		config["nesterov"] = true
	}
	maps.Copy(config, o.Settings)
	// Keras 3 has neither of these settings of Keras 2.
	delete(config, "decay")
	delete(config, "schedule_decay")
	if schedule := kerasfile.AsObject(o.Settings["learning_rate"]); schedule != nil {
		if module := schedule.Text("module"); !strings.Contains(module, "keras") && (module != "" || schedule["registered_name"] != nil) {
			return nil // the user's own
		}
		config["learning_rate"] = object{"module": "keras.optimizers.schedules", "class_name": schedule["class_name"], "config": schedule["config"]}
	}
	return object{"module": "keras.optimizers", "class_name": optimizerClasses[i], "config": withPoints(config)}
}

// withPoints makes Python read a config's whole numbers as floats, which Keras insists on for all but counts and indices.
func withPoints(config object) object {
	whole := []string{"axis", "ignore_class", "ema_overwrite_frequency", "gradient_accumulation_steps"}
	for key, value := range config {
		if n, ok := value.(float64); ok && n == math.Trunc(n) && !slices.Contains(whole, key) {
			config[key] = json.Number(strconv.FormatFloat(n, 'f', 1, 64))
		}
	}
	return config
}
