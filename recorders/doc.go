// Package recorders remembers what flowed past: the shifts that a device must
// apply, and the spread of a tensor's values. Recorders only observe; the
// quantizers decide. None is safe for concurrent use.
package recorders
