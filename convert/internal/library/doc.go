// Package library holds the files that make a model's C into a library for Arduino, PlatformIO,
// ESP-IDF, Zephyr and CMake, with an example for each that runs the self-test.
//
// They depend on the library's name alone, so a newer model changes none of them.
package library
