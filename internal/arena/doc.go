// Package arena places buffers in one block of memory, so that those in use at
// the same time do not overlap. Time is counted in steps, such as a model's layers.
package arena
