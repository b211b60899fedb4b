// Package oracle gives tests what lies outside the module: real models and
// data, the Python runtimes that we must match, and compilers. Where one is
// absent the test is skipped, or fails if the variable CI is set. The exception
// is the corpus as a whole, which a clone does not have: see [Corpus].
package oracle
