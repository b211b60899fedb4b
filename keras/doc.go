// Package keras reads and writes the files in which Keras keeps models.
//
// [Load] takes the .keras archives of Keras 2.13 and later, the .h5 files of
// Keras 2.0 and later, and a JSON config with a weights file. It runs no code
// from a file. [Save] writes what stock Keras 3 loads with no custom objects.
package keras
