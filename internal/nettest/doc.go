// Package nettest generates random integer networks, on which the tests of
// each export compare a runtime with the engine.
//
// Every format and multiplier comes from a [quantizers.Target], as in a frozen
// model. Each layer is tried on sample inputs as it is drawn, and drawn again
// if its output hardly varies, since a saturated network hides faults.
package nettest
