// Package freeze turns the blocks of a quantized model into integer layers.
//
// It makes every decision about scales, once, and knows no file format. Training
// scores a model through it, and package convert exports the same result.
package freeze
