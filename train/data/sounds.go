package data

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-qat/qat/internal/wav"
)

var (
	wavExtensions = []string{".wav", ".wave"}
	// foreignSounds are the extensions of sound that has no decoder here.
	foreignSounds = strings.Fields(".mp3 .flac .ogg .oga .opus .m4a .aac .wma .aif .aiff .aifc .au .amr .caf .webm")
)

func isSound(path string) bool {
	return hasExtension(path, wavExtensions) || hasExtension(path, foreignSounds)
}

// statSounds reads the header of each file.
func statSounds(paths []string) (files []*wav.File, err error) {
	for _, path := range paths {
		if hasExtension(path, foreignSounds) {
			return nil, fmt.Errorf("%s: its format cannot be decoded; convert it to WAV", path)
		}
		f, err := wav.Stat(path)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

// sounds is a Source that reads a part of a WAV file for each sample.
type sounds struct {
	*table
	files  []*wav.File
	labels []float32 // of each file, if there are classes
	stride int       // between the windows of a file; with 0 a file is one sample
	steps  bool      // the windows are the steps of a model that keeps state
	starts []int     // the first sample of each file

	// What the options have settled. A model's input does not change these.
	rate, frames int
}

// newSounds returns the samples in the files of a folder, in the form of the model's input if that is known.
func (o *opener) newSounds(dir string, paths []string, labels []float32) (Source, error) {
	files, err := statSounds(paths)
	if err != nil {
		return nil, err
	}
	s := sounds{files: files, labels: labels, stride: o.Stride, rate: o.SampleRate, frames: o.Window}
	if o.sound.Shape == nil {
		if o.sound, err = o.soundField(s); err != nil {
			return nil, err
		}
	}
	frames, channels := soundSizes(o.sound)
	if o.Stateful {
		s.stride, s.steps = cmp.Or(s.stride, frames), true
	}
	var unfinished []string
	longer, all, lost := 0, 0, 0
	for _, f := range files {
		if err := f.Fits(o.sound.SampleRate, channels); err != nil {
			return nil, err
		}
		if f.Unfinished {
			unfinished = append(unfinished, f.Path)
		}
		n := f.Len(o.sound.SampleRate)
		all += n
		if n > frames {
			longer, lost = longer+1, lost+n-frames
		}
	}
	if unfinished != nil {
		o.notef("%d of the WAV files in %s, such as %s, were cut short or never closed, and are read to their end",
			len(unfinished), dir, unfinished[0])
	}
	if o.Inputs == nil && o.Window == 0 {
		o.notef("%s: a recording that is longer than a model's input gives only its loudest part", dir)
	} else if longer > 0 && s.stride == 0 {
		o.notef("%s: %d of %d recordings are longer than %.3g s and give only their loudest part, "+
			"which leaves out %.3g%% of the sound; a stride cuts them into windows instead",
			dir, longer, len(files), float64(frames)/float64(o.sound.SampleRate), 100*float64(lost)/float64(all))
	}
	s = s.withInput(o.sound)
	if o.Stateful {
		return grouped{s, s.starts, labels != nil}, nil
	}
	return s, nil
}

// soundField settles the rate and shape of a sample: by the options, or else the model, or else the files.
func (o *opener) soundField(s sounds) (Field, error) {
	want := Field{Shape: []int{0, 1}}
	if len(o.Inputs) == 1 {
		want = o.Inputs[0]
	}
	first := s.files[0]
	f, ok := s.fieldFor(want, first.Rate)
	other := slices.IndexFunc(s.files, func(f *wav.File) bool { return f.Rate != first.Rate })
	switch {
	case !ok:
		return f, fmt.Errorf("%s is sound, but the model's input %v is no waveform; "+
			"want a model that begins with a layer such as MelSpectrogram, in a .keras or .npz file", first.Path, want)
	case s.rate == 0 && want.SampleRate == 0 && other >= 0:
		return Field{}, fmt.Errorf("%s is at %d Hz and %s at %d Hz; give the sample rate that the model takes",
			first.Path, first.Rate, s.files[other].Path, s.files[other].Rate)
	case s.rate == 0 && want.SampleRate == 0 && o.Inputs != nil:
		o.notef("the model does not say its sample rate, so it gets the files' own; give the rate if it has another")
	case s.rate != 0 && want.SampleRate != 0 && s.rate != want.SampleRate:
		o.notef("the model is made for %d Hz, but gets sound at %d Hz as asked", want.SampleRate, s.rate)
	}
	frames, _ := soundSizes(f)
	if o.Stride > frames {
		o.notef("a stride of %d leaves out the sound between windows of %d samples", o.Stride, frames)
	}
	return f, nil
}

// fieldFor returns the form in which s gives samples to an input, and whether that can take sound.
// Rate serves if neither has one.
func (s sounds) fieldFor(want Field, rate int) (Field, bool) {
	f := Field{Name: "x", Shape: []int{0, 1}, SampleRate: cmp.Or(s.rate, want.SampleRate, rate), FullScale: 1}
	sizes := slices.DeleteFunc(slices.Clone(want.Shape), func(n int) bool { return n == 1 })
	if len(sizes) == 2 && sizes[0] != 0 && (sizes[1] == 0 || sizes[1] > sizes[0]) {
		f.ChannelsFirst = true
		slices.Reverse(sizes)
	}
	copy(f.Shape, sizes)
	f.Shape[0] = cmp.Or(s.frames, f.Shape[0])
	if f.Shape[0] == 0 {
		for _, file := range s.files {
			f.Shape[0] = max(f.Shape[0], file.Len(f.SampleRate))
		}
	}
	channels := cmp.Or(f.Shape[1], s.files[0].Channels)
	f.Shape[1] = channels
	if f.ChannelsFirst {
		slices.Reverse(f.Shape)
	}
	return f, (len(sizes) == 1 || len(sizes) == 2) && channels <= max(2, s.files[0].Channels)
}

// soundSizes returns the length and the channels of a field of sound, whose time is its longest axis.
func soundSizes(f Field) (frames, channels int) {
	frames = slices.Max(f.Shape)
	return frames, f.Size() / frames
}

// resized returns s in the form of an input. Windows stay as they are, since their number would change.
func (s sounds) resized(want Field) Source {
	own := s.inputs[0]
	want.SampleRate = cmp.Or(want.SampleRate, own.SampleRate)
	f, ok := s.fieldFor(want, own.SampleRate)
	_, fits := align(want.Shape, own.Shape)
	if !ok || s.stride > 0 || fits && f.SampleRate == own.SampleRate {
		return s
	}
	return s.withInput(f)
}

// A clip is the part of a file that is one sample.
type clip struct {
	file  *wav.File
	first func() (int, error) // its first frame
}

// clips returns the samples of a file. The last window ends with the file, so that no sound is left out.
// The last step is padded instead, since steps must keep their pace.
func (s sounds) clips(file *wav.File, frames, rate int) (all []clip) {
	if s.stride == 0 {
		return []clip{{file, sync.OnceValues(func() (int, error) { return file.Loudest(frames, rate) })}}
	}
	last := max(0, file.Len(rate)-frames)
	for first := 0; first < last+s.stride; first += s.stride {
		start := first
		if !s.steps {
			start = min(first, last)
		}
		all = append(all, clip{file, func() (int, error) { return start, nil }})
	}
	return all
}

// read fills dst with the clip, as a sample of f.
func (c clip) read(dst []float32, f Field) error {
	first, err := c.first()
	if err != nil {
		return err
	}
	frames, channels := soundSizes(f)
	if err := c.file.Read(dst, first, f.SampleRate, channels); err != nil || !f.ChannelsFirst {
		return err
	}
	for i, v := range slices.Clone(dst) {
		dst[i%channels*frames+i/channels] = v
	}
	return nil
}

func (s sounds) withInput(f Field) sounds {
	frames, _ := soundSizes(f)
	var clips []clip
	var labels []float32
	s.starts = nil
	for i, file := range s.files {
		own := s.clips(file, frames, f.SampleRate)
		s.starts, clips = append(s.starts, len(clips)), append(clips, own...)
		if s.labels != nil {
			labels = append(labels, slices.Repeat(s.labels[i:i+1], len(own))...)
		}
	}
	samples := fileColumn(f, "sound", len(clips), func(i int, dst []float32) error { return clips[i].read(dst, f) })
	s.table = tableOf([]column{samples}, classColumns(labels))
	return s
}
