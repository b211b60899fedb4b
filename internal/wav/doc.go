// Package wav reads the sound in WAV files, at any position and any sample rate.
//
// A frame is one sample of each channel. Samples are float32, and full scale is from -1 to 1.
package wav
