// Package train calibrates, trains and evaluates models.
//
// [Fit] trains a float or a quantized model. A quantized one is calibrated
// first, learns to do what its float form does, and takes its last
// steps with batch norm folded, on the arithmetic of its target. [Evaluate]
// freezes a quantized model and runs the integers, so the figure that it gives
// is the device's.
//
// The same seed gives the same bits at any number of threads, and across any
// number of resumptions from [Options.Checkpoint]. A [Team] shares the work
// among processes.
package train
