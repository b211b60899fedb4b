package keras

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/layers"
)

// optimizerClasses holds the optimizers that we write back.
var optimizerClasses = strings.Fields("SGD Adam AdamW RMSprop Nadam Adamax Adagrad Adadelta Lion Lamb Ftrl Adafactor")

func decodeOptimizer(config object) layers.Optimizer {
	optimizer := config.Object("optimizer")
	if optimizer == nil {
		optimizer = config.Object("optimizer_config")
	}
	inner := optimizer.Object("config").Object("inner_optimizer")
	if inner != nil {
		optimizer = inner // of mixed precision
	}
	class, o := cmp.Or(optimizer.Text("class_name"), config.Text("optimizer")), optimizer.Object("config")
	taken := strings.Fields("name lr momentum nesterov weight_decay beta_1 beta_2 epsilon jit_compile is_legacy_optimizer")
	schedule := o.Object("learning_rate")
	if schedule == nil {
		taken = append(taken, "learning_rate")
	}
	initialRate := schedule.Object("config").Number("initial_learning_rate")
	return layers.Optimizer{
		Name:         strings.ToLower(class[strings.LastIndex(class, ">")+1:]),
		LearningRate: cmp.Or(o.Number("learning_rate"), o.Number("lr"), initialRate),
		Momentum:     o.Number("momentum"), Nesterov: o["nesterov"] == true, WeightDecay: o.Number("weight_decay"),
		Beta1: o.Number("beta_1"), Beta2: o.Number("beta_2"), Epsilon: o.Number("epsilon"),
		Settings: otherSettings(o, taken...),
	}
}

// iterations returns the steps that a file's optimizer has taken, which are the first of its state.
func iterations(file *hdf5.Group) int {
	count := file.Dataset("optimizer/vars/0")
	state := file.Group("optimizer_weights")
	if state != nil {
		all, _ := kerasfile.Names(state, "weight_names")
		if len(all) > 0 {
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

func encodeOptimizer(o layers.Optimizer) object {
	name := cmp.Or(o.Name, "rmsprop")
	i := slices.IndexFunc(optimizerClasses, func(class string) bool { return strings.EqualFold(class, name) })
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
	schedule := kerasfile.AsObject(o.Settings["learning_rate"])
	if schedule != nil {
		module := schedule.Text("module")
		if !strings.Contains(module, "keras") && (module != "" || schedule["registered_name"] != nil) {
			return nil // the user's own
		}
		config["learning_rate"] = serialized("keras.optimizers.schedules", schedule["class_name"], schedule["config"])
	}
	return serialized("keras.optimizers", optimizerClasses[i], withDecimalPoints(config))
}
