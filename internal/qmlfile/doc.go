// Package qmlfile decodes and encodes the .h5 files of BrainChip's QuantizeML:
// functional Keras 2 models of its own layer classes.
package qmlfile
