// Package toy gives tests a task that trains in a moment, and yet has all that
// carries state: batch norm, random draws, branches, and learned steps if quantized.
package toy
