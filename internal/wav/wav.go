package wav

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
)

// MaxRate is the highest sample rate, in hertz.
const MaxRate = 1 << 22

// A File describes a WAV file. It holds no open file.
type File struct {
	Path                   string
	Rate, Channels, Frames int
	// Unfinished says that the header does not give the length that the sound has, as when a
	// recorder is switched off or writes to a pipe. The sound then runs to the end of the file.
	Unfinished bool

	start      int64 // of the sound
	sampleSize int   // in bytes
	decode     func(sample []byte) float32
}

// Stat reads the header of the file at path.
func Stat(path string) (*File, error) {
	r, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }() // it is only read
	info, err := r.Stat()
	if err != nil {
		return nil, err
	}
	f := &File{Path: path}
	if err := f.readHeader(r, info.Size()); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

const (
	riffHeaderSize  = 12
	nameSize        = 4
	chunkHeaderSize = 8
	formatSize      = 16
	extensibleSize  = 40
)

// readHeader walks the chunks until it has both the format and the sound, which may come in either order.
func (f *File) readHeader(r io.ReaderAt, fileSize int64) error {
	riff := readAt(r, 0, riffHeaderSize)
	if len(riff) < riffHeaderSize || string(riff[8:]) != "WAVE" {
		return fmt.Errorf("want a WAV file, got one that begins with %q; convert it to WAV", riff)
	}
	var order binary.ByteOrder = binary.LittleEndian
	if string(riff[:4]) == "RIFX" {
		order = binary.BigEndian
	}
	var soundSize, wideSize int64
	for at := int64(riffHeaderSize); f.decode == nil || f.start == 0; {
		header := readAt(r, at, chunkHeaderSize)
		if len(header) < chunkHeaderSize {
			return errors.New("the file ends before its format and its sound")
		}
		at += chunkHeaderSize
		size := int64(order.Uint32(header[4:]))
		switch string(header[:4]) {
		case "fmt ":
			if err := f.readFormat(readAt(r, at, min(size, extensibleSize)), order); err != nil {
				return err
			}
		case "ds64": // RF64 keeps sizes of 64 bits here
			sizes := readAt(r, at, 16)
			if len(sizes) == 16 {
				wideSize = int64(order.Uint64(sizes[8:]))
			}
		case "data":
			if size == math.MaxUint32 && wideSize > 0 {
				size = wideSize
			}
			if !soundEndsAt(r, at+size, fileSize, order) {
				size, f.Unfinished = fileSize-at, true
			}
			f.start, soundSize = at, size
		}
		at = nextChunk(r, at+size)
	}
	f.Frames = int(soundSize / int64(f.frameSize()))
	if f.Frames == 0 {
		return errors.New("it holds no sound")
	}
	return nil
}

// nextChunk returns where a chunk begins if the one before it ends at end. Some writers leave
// out the zero that should follow a chunk of an odd size.
func nextChunk(r io.ReaderAt, end int64) int64 {
	next := readAt(r, end, nameSize)
	if len(next) > 0 && (next[0] == 0 || end%2 == 1 && !isName(next)) {
		return end + 1
	}
	return end
}

// isName reports whether b begins with what can be the name of a chunk.
func isName(b []byte) bool {
	return len(b) >= nameSize && !slices.ContainsFunc(b[:nameSize], func(c byte) bool { return c < ' ' || c > '~' })
}

// tags begin what programs append to a file without a chunk's header, or with a wrong size in it.
var tags = []string{"ID3", "TAG", "APETAGEX", "LIST"}

// soundEndsAt reports whether the file bears out that its sound ends there: a chunk or a tag follows, or too
// little for one. A recorder that does not close the file leaves a length that is too great, too small, or zero.
func soundEndsAt(r io.ReaderAt, end, fileSize int64, order binary.ByteOrder) bool {
	if end > fileSize {
		return false
	}
	at := nextChunk(r, end)
	next := readAt(r, at, chunkHeaderSize)
	begins := func(tag string) bool { return strings.HasPrefix(string(next), tag) }
	if len(next) < chunkHeaderSize || slices.ContainsFunc(tags, begins) {
		return true
	}
	return isName(next) && at+chunkHeaderSize+int64(order.Uint32(next[nameSize:])) <= fileSize
}

// readAt returns n bytes from an offset, or as many as can be read.
func readAt(r io.ReaderAt, offset, n int64) []byte {
	b := make([]byte, n)
	read, _ := r.ReadAt(b, offset) // callers report a short result
	return b[:read]
}

func (f *File) readFormat(chunk []byte, order binary.ByteOrder) error {
	if len(chunk) < formatSize {
		return fmt.Errorf("want a format of at least %d bytes, got %d", formatSize, len(chunk))
	}
	encoding, rate, bits := order.Uint16(chunk), order.Uint32(chunk[4:]), int(order.Uint16(chunk[14:]))
	if encoding == extensible && len(chunk) == extensibleSize {
		encoding = uint16(order.Uint32(chunk[24:]))
	}
	f.Channels = int(order.Uint16(chunk[2:]))
	if f.Channels == 0 || rate == 0 || rate > MaxRate {
		return fmt.Errorf("want a channel or more at 1 to %d Hz, got %d at %d Hz", MaxRate, f.Channels, rate)
	}
	f.Rate, f.sampleSize = int(rate), (bits+7)/8
	f.decode = decoder(encoding, f.sampleSize, order)
	if f.decode == nil {
		return fmt.Errorf("want PCM of 8 to 32 bits, floats, A-law or µ-law, got encoding %#x with %d bits; "+
			"convert it to PCM", encoding, bits)
	}
	// Writers disagree on which end of a wider container holds the sample.
	frameSize := int(order.Uint16(chunk[12:]))
	if frameSize > f.frameSize() {
		return fmt.Errorf("want frames of %d bytes for %d channels of %d bits, got %d",
			f.frameSize(), f.Channels, bits, frameSize)
	}
	return nil
}

func (f *File) frameSize() int { return f.Channels * f.sampleSize }

// read fills dst with frames from first on. Outside the file there is silence. A frame of dst has
// the file's channels, or their mean if channels is 1, or copies of the file's only one.
func (f *File) read(dst []float32, first, channels int) error {
	clear(dst)
	start, end := max(first, 0), min(first+len(dst)/channels, f.Frames)
	if start >= end {
		return nil
	}
	r, err := os.Open(f.Path)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }() // it is only read
	raw := make([]byte, (end-start)*f.frameSize())
	if _, err := r.ReadAt(raw, f.start+int64(start)*int64(f.frameSize())); err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	share := min(1, float32(channels)/float32(f.Channels))
	for i := range end - start {
		from, to := raw[i*f.frameSize():], dst[(start-first+i)*channels:]
		for c := range max(channels, f.Channels) {
			v := f.decode(from[c%f.Channels*f.sampleSize:])
			if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
				return fmt.Errorf("%s: want finite samples, got %v in frame %d", f.Path, v, start+i)
			}
			to[c%channels] += float32(v * share)
		}
	}
	return nil
}
