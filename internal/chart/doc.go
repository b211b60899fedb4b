// Package chart draws plots in one style, as SVG elements that need no other file.
package chart
