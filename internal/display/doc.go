// Package display lays out tables for terminals and notebooks. What is in a cell
// stays text in both.
package display
