package keras

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-qat/qat/layers"
)

// lossAliases holds the short names of losses, and the odd names of classes.
var lossAliases = map[string]string{
	"mse": "mean_squared_error", "mae": "mean_absolute_error", "bce": "binary_crossentropy",
	"mape": "mean_absolute_percentage_error", "msle": "mean_squared_logarithmic_error",
	"kld": "kl_divergence", "huber_loss": "huber",
}

// lossClasses holds the losses that we write back.
var lossClasses = []string{
	"SparseCategoricalCrossentropy", "CategoricalCrossentropy", "BinaryCrossentropy", "MeanSquaredError", "MeanAbsoluteError",
}

// optimizerClasses holds the optimizers that we write back.
var optimizerClasses = []string{"SGD", "Adam", "AdamW", "RMSprop", "Nadam", "Adamax", "Adagrad", "Adadelta", "Lion"}

func decodeCompiled(config object, outputs []string) layers.Compiled {
	var c layers.Compiled
	// perOutput reads one value for all outputs, a list, or a table by name.
	perOutput := func(value any, i int) any {
		if list, ok := value.([]any); ok && i < len(list) {
			return list[i]
		}
		if table := asObject(value); table != nil && table["class_name"] == nil {
			return table[outputs[i]]
		}
		return value
	}
	for i := range outputs {
		loss := decodeLoss(perOutput(config["loss"], i))
		if loss.Name == "" {
			c.Losses = nil
			break
		}
		if weight, ok := perOutput(config["loss_weights"], i).(float64); ok {
			loss.Weight = weight
		}
		c.Losses = append(c.Losses, loss)
	}

	optimizer := config.object("optimizer")
	if optimizer == nil {
		optimizer = config.object("optimizer_config")
	}
	if inner := optimizer.object("config").object("inner_optimizer"); inner != nil {
		optimizer = inner // of mixed precision
	}
	class, o := cmp.Or(optimizer.text("class_name"), config.text("optimizer")), optimizer.object("config")
	c.Optimizer = layers.Optimizer{
		Name:         strings.ToLower(class[strings.LastIndex(class, ">")+1:]),
		LearningRate: cmp.Or(o.number("learning_rate"), o.number("lr"), o.object("learning_rate").object("config").number("initial_learning_rate")),
		Momentum:     o.number("momentum"), Nesterov: o["nesterov"] == true, WeightDecay: o.number("weight_decay"),
		Beta1: o.number("beta_1"), Beta2: o.number("beta_2"), Epsilon: o.number("epsilon"),
	}
	return c
}

func decodeLoss(value any) layers.Loss {
	name, _ := value.(string)
	entry := asObject(value)
	name = layers.SnakeCase(cmp.Or(name, entry.text("config"), entry.text("class_name")))
	config := entry.object("config")
	return layers.Loss{
		Name:       cmp.Or(lossAliases[name], name),
		FromLogits: config["from_logits"] == true, LabelSmoothing: config.number("label_smoothing"), Weight: 1,
	}
}

// encodeCompiled returns nil unless stock Keras knows the losses and the optimizer.
func encodeCompiled(c layers.Compiled) object {
	var losses, weights []any
	for _, loss := range c.Losses {
		i := slices.IndexFunc(lossClasses, func(class string) bool { return layers.SnakeCase(class) == loss.Name })
		if i < 0 {
			return nil
		}
		config := object{}
		if loss.FromLogits {
			config["from_logits"] = true
		}
		if loss.LabelSmoothing != 0 {
			config["label_smoothing"] = loss.LabelSmoothing
		}
		losses = append(losses, object{"module": "keras.losses", "class_name": lossClasses[i], "config": config})
		weights = append(weights, loss.Weight)
	}
	o := c.Optimizer
	i := slices.IndexFunc(optimizerClasses, func(class string) bool { return strings.EqualFold(class, cmp.Or(o.Name, "rmsprop")) })
	if losses == nil || i < 0 {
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
	return object{
		"loss": bare(losses), "loss_weights": weights,
		"optimizer": object{"module": "keras.optimizers", "class_name": optimizerClasses[i], "config": config},
	}
}
