// Package lite runs .tflite files on TFLite Micro and LiteRT, for tests.
package lite
