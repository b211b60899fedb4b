// Package quantizeml exchanges frozen models with BrainChip's QuantizeML, whose
// .h5 files cnn2snn converts for Akida. [Write] turns a model of the fixedpoint
// target into a file from which QuantizeML derives the very same integers, and
// [Read] derives from any such file the integers that QuantizeML does.
//
// To train a model that QuantizeML saved, load it with the keras package, which
// takes its float model from [Float]. Until that model changes, freezing it reads
// its [Origin].
package quantizeml
