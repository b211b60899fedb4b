// Package project holds the tests of the module as a whole: which package may
// import which, and that it installs.
package project
