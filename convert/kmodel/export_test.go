package kmodel

// For the tests that need packages which import this one.
var (
	CheckRoundTrip = checkRoundTrip
	CheckOracles   = checkOracles
)
