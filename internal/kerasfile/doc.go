// Package kerasfile reads and writes what all of Keras's files share: the JSON of a
// config, and the layout of an .h5 file. It knows no class of layer.
package kerasfile
