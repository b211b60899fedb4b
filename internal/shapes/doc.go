// Package shapes works out the shapes of tensors: their sizes and limits,
// broadcasting, the windows that slide over images, and the layouts that move
// elements without computing.
//
// A shape is that of one sample, with no batch axis, and its last axis varies fastest.
package shapes
