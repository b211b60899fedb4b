// Package report says what a quantized model costs and where its error comes from.
//
// [Inspect] needs no data, and lists a frozen model's layers with their bytes
// and work. [New] runs the float model beside the integer engine, and gives a
// [Report] that prints as a table or as one HTML page.
//
// An error is a root mean square, as a share of that of the float values.
package report
