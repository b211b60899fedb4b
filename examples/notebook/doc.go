// Package notebook holds tour.ipynb, for the gophernotes kernel, and tests what
// that kernel needs of the library.
package notebook
