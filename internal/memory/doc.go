// Package memory says how much more memory the process may take. Go cannot recover from an
// allocation that fails, so whoever is about to make a large one asks first.
package memory
