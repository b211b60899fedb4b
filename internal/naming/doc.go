// Package naming makes the names that Keras gives to layers.
package naming
