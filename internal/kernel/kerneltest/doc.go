// Package kerneltest helps to test kernels against their definitions, on every instruction set.
package kerneltest
