// Package spectrum turns sound into features: it cuts samples into frames, and takes each through a
// window, a Fourier transform, a filter bank and a logarithm.
//
// A [Spec] describes that in real numbers, and [Spec.Fixed] gives it in integers. Training and the
// integer engine both run the [Fixed] form, so that a model learns from the codes that a device computes.
//
// The input has the shape (samples, channels), and the result (frames, channels × features).
package spectrum
