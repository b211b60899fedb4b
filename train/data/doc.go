// Package data reads the samples that a model is trained and evaluated on.
//
// [Open] reads NumPy files, IDX files, folders of images and CSV files, and
// [FromTensors] takes tensors. Both give a [Source], which a program may also
// implement itself. [Match] fits a source to the inputs of a model, and
// [MatchTargets] to its outputs.
//
// Shapes never include the batch axis, and channels come last unless a [Field] says otherwise.
package data
