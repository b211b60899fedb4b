package train

import "context"

type progressKey struct{}

// WithProgress returns a context under which calibration, wherever it happens,
// tells f how far each of its stages has come. A nil f silences it. Training
// itself reports to [Options.Callbacks].
func WithProgress(ctx context.Context, f func(stage string, done, total int)) context.Context {
	return context.WithValue(ctx, progressKey{}, f)
}

// tracker returns a function that adds to the work done in a stage.
func tracker(ctx context.Context, stage string, total int) (advance func(n int)) {
	f, _ := ctx.Value(progressKey{}).(func(string, int, int))
	done := 0
	return func(n int) {
		done += n
		if f != nil {
			f(stage, done, total)
		}
	}
}
