package wav

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// pack returns values in little-endian order.
func pack(values ...any) string {
	var b []byte
	for _, v := range values {
		b, _ = binary.Append(b, binary.LittleEndian, v)
	}
	return string(b)
}

func chunk(id, body string) string {
	return id + pack(uint32(len(body))) + body + strings.Repeat("\x00", len(body)%2)
}

func format(encoding, channels uint16, rate uint32, bits uint16) string {
	frameSize := channels * ((bits + 7) / 8)
	return pack(encoding, channels, rate, rate*uint32(frameSize), frameSize, bits)
}

func riff(chunks ...string) string { return chunk("RIFF", "WAVE"+strings.Join(chunks, "")) }

func stat(t testing.TB, content string) (*File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a.wav")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Stat(path)
}

// mono returns a file of float samples.
func mono(t *testing.T, rate int, samples []float32) *File {
	t.Helper()
	f, err := stat(t, riff(chunk("fmt ", format(float, 1, uint32(rate), 32)), chunk("data", pack(samples))))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func plain(encoding, bits uint16, sound string) string {
	return riff(chunk("fmt ", format(encoding, 1, 8000, bits)), chunk("data", sound))
}

var (
	format16, sound16 = chunk("fmt ", format(pcm, 1, 8000, 16)), pack(int16(-32768), int16(16384))
	thrice            = strings.Repeat(sound16, 3)
	format8           = chunk("fmt ", format(pcm, 1, 8000, 8))
	extension         = pack(uint16(22), uint16(24), uint32(4), uint32(pcm), [12]byte{})
)

var files = map[string]struct{ content, want string }{
	"8 bits":  {plain(pcm, 8, "\x00\xc0\x80"), "[-1 0.5 0]"},
	"12 bits": {plain(pcm, 12, sound16), "[-1 0.5]"},
	"24 bits": {plain(pcm, 24, "\x00\x00\x80\x00\x80\x40"), "[-1 0.50390625]"},
	"32 bits": {plain(pcm, 32, pack(int32(-1<<31), int32(1<<30))), "[-1 0.5]"},
	"float":   {plain(float, 32, pack(float32(-1), float32(1.5))), "[-1 1.5]"},
	"double":  {plain(float, 64, pack(-1.0, 0.5)), "[-1 0.5]"},
	"A-law":   {plain(aLaw, 8, "\xd5\x2a"), fmt.Sprint([]float32{8.0 / 32768, -32256.0 / 32768})},
	"µ-law":   {plain(muLaw, 8, "\xff\x00"), fmt.Sprint([]float32{0, -32124.0 / 32768})},
	"stereo":  {riff(chunk("fmt ", format(pcm, 2, 8000, 16)), chunk("data", sound16)), "[-0.25]"},
	"extensible": {
		riff(chunk("fmt ", format(extensible, 1, 8000, 32)+extension), chunk("data", pack(int32(1<<30)))), "[0.5]",
	},
	"other chunks": {
		riff(chunk("JUNK", "odd"), format16, chunk("bext", "x"), chunk("data", sound16), chunk("LIST", "INFO")),
		"[-1 0.5]",
	},
	"format last": {riff(chunk("data", sound16), format16), "[-1 0.5]"},
	"RF64": {
		riff(chunk("ds64", pack([3]int64{0, 4, 2})), format16, "data\xff\xff\xff\xff"+sound16, chunk("LIST", "")),
		"[-1 0.5]",
	},
	"big-endian": {
		"RIFX\x00\x00\x00\x00WAVEfmt \x00\x00\x00\x10\x00\x01\x00\x01\x00\x00\x1f\x40\x00\x00\x3e\x80\x00\x02\x00\x10" +
			"data\x00\x00\x00\x02\x40\x00",
		"[0.5]",
	},
	"piped":        {riff(format16, "data\xff\xff\xff\xff"+sound16), "unfinished [-1 0.5]"},
	"never closed": {riff(format16, chunk("data", ""), thrice), "unfinished [-1 0.5 -1 0.5 -1 0.5]"},
	"stale length": {riff(format16, chunk("data", "\x00\x40"), thrice), "unfinished [0.5 -1 0.5 -1 0.5 -1 0.5]"},
	"no pad byte":  {riff("JUNK\x01\x00\x00\x00x", format16, chunk("data", sound16)), "[-1 0.5]"},
	"odd sound":    {riff(format8, chunk("data", "\xc0"), chunk("cue ", "")), "[0.5]"},
	"tag":          {riff(format16, chunk("data", sound16)) + "TAGa title", "[-1 0.5]"},

	"empty":       {riff(format16, chunk("data", ""), chunk("LIST", "INFO")), "holds no sound"},
	"no sound":    {riff(format16), "ends before"},
	"MP3":         {"ID3\x03", "want a WAV file"},
	"ADPCM":       {plain(0x11, 4, "abcd"), "got encoding 0x11 with 4 bits"},
	"no channels": {riff(chunk("fmt ", format(pcm, 0, 8000, 16))), "got 0 at 8000 Hz"},
	"NaN":         {plain(float, 32, pack(float32(math.NaN()))), "got NaN in frame 0"},
}

// show prints the sound of a file, or the error from reading it.
func show(t testing.TB, content string) string {
	f, err := stat(t, content)
	if err != nil {
		return err.Error()
	}
	samples := make([]float32, f.Frames)
	if err := f.Read(samples, 0, f.Rate, 1); err != nil {
		return err.Error()
	}
	if f.Unfinished {
		return fmt.Sprint("unfinished ", samples)
	}
	return fmt.Sprint(samples)
}

func TestFiles(t *testing.T) {
	for name, c := range files {
		got := show(t, c.content)
		refused := strings.Contains(got, "a.wav: ") && strings.Contains(got, c.want)
		if got != c.want && !refused {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range files {
		f.Add(c.content)
	}
	f.Fuzz(func(t *testing.T, content string) { show(t, content) })
}

func tone(hertz float64, rate, frames int) []float32 {
	samples := make([]float32, frames)
	for i := range samples {
		samples[i] = float32(math.Sin(2 * math.Pi * hertz * float64(i) / float64(rate)))
	}
	return samples
}

// A tone in the pass band must come out as that tone at the new rate, and one above the new Nyquist
// frequency as silence, both to the 80 dB that the filter is designed for.
func TestResample(t *testing.T) {
	for _, c := range []struct {
		from, to    int
		hertz, want float64
	}{
		{44100, 16000, 440, 440},
		{44100, 16000, 6800, 6800},
		{44100, 16000, 8010, 0},
		{48000, 8000, 15000, 0},
		{8000, 16000, 3400, 3400},
		{11025, 16001, 1000, 1000},
	} {
		const first, frames = 1000, 500
		got, want := make([]float32, frames), tone(c.want, c.to, first+frames)[first:]
		if err := mono(t, c.from, tone(c.hertz, c.from, c.from/4)).Read(got, first, c.to, 1); err != nil {
			t.Fatal(err)
		}
		for i := range got {
			if math.Abs(float64(got[i]-want[i])) > 1e-4 {
				t.Fatalf("%+v: frame %d is %v, want %v", c, i, got[i], want[i])
			}
		}
	}
}

func TestLoudest(t *testing.T) {
	for _, c := range []struct{ burst, rate, want int }{
		{5000, 8000, 4600},
		{5000, 4000, 2300},
		{0, 8000, 0},
		{9800, 8000, 9000},
	} {
		for _, offset := range []float32{0, 4} {
			samples := make([]float32, 10000)
			copy(samples[c.burst:], tone(1000, 8000, 200))
			for i := range samples {
				samples[i] += offset
			}
			if got, err := mono(t, 8000, samples).Loudest(c.rate/8, c.rate); got != c.want || err != nil {
				t.Errorf("%+v, offset %v: got %d, %v", c, offset, got, err)
			}
		}
	}
}
