package losses

import (
	"fmt"
	"slices"
)

// settings are the arguments of a loss. Reading one takes it away, so that those
// left over can be refused. They keep the first error.
type settings struct {
	values    map[string]any
	smoothing float64
	shape     []int // of the output, if it is known
	err       error
}

func (s *settings) failf(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
}

// take returns a setting of the type of its default.
func take[T any](s *settings, key string, byDefault T) T {
	value := s.values[key]
	delete(s.values, key)
	if whole, ok := value.(int); ok {
		value = float64(whole)
	}
	if typed, ok := value.(T); ok {
		return typed
	}
	if value != nil {
		s.failf("want a value such as %v for %s, got %v", byDefault, key, value)
	}
	return byDefault
}

func (s *settings) flag(key string, byDefault bool) bool { return take(s, key, byDefault) }

func (s *settings) number(key string, byDefault float64) float64 {
	n := take(s, key, byDefault)
	if n < 0 {
		s.failf("want no negative %s, got %v", key, n)
	}
	return n
}

func (s *settings) positive(key string, byDefault float64) float64 {
	n := s.number(key, byDefault)
	if n == 0 {
		s.failf("want a positive %s, got 0", key)
	}
	return n
}

func (s *settings) integer(key string, byDefault int) int {
	n := take(s, key, float64(byDefault))
	if n != float64(int32(n)) {
		s.failf("want a whole number for %s, got %v", key, n)
	}
	return int(n)
}

// each calls read with a setting, or with each item of it in its place if it is a list.
func (s *settings) each(key string, read func()) {
	list, _ := s.values[key].([]any)
	if len(list) == 0 {
		read()
	}
	for _, item := range list {
		s.values[key] = item
		read()
	}
}

// perClass reads one number, or one for each class.
func (s *settings) perClass(key string, byDefault float64) (all []float64) {
	s.each(key, func() { all = append(all, s.number(key, byDefault)) })
	if len(all) > 1 && s.shape != nil && !slices.Contains(s.shape, len(all)) {
		s.failf("want one %s, or one for each class of an output of shape %v, got %d", key, s.shape, len(all))
	}
	return all
}

// anyAxis reads an axis of a batch of outputs.
func (s *settings) anyAxis() int {
	axis, rank := s.integer("axis", -1), len(s.shape)+1
	if s.shape != nil && (axis >= rank || axis < -rank) {
		s.failf("an output of shape %v has no axis %d", s.shape, axis)
	}
	if s.shape != nil && axis == -rank {
		return 0
	}
	return axis
}

// axis reads the axis of the classes.
func (s *settings) axis() int {
	axis := s.anyAxis()
	if axis == 0 {
		s.failf("want an axis other than the batch's")
	}
	return axis
}

// axes reads a list of axes, or nil for all.
func (s *settings) axes() (all []int) {
	if s.values["axis"] == nil {
		delete(s.values, "axis")
		return nil
	}
	s.each("axis", func() { all = append(all, s.anyAxis()) })
	return all
}

func (s *settings) reduction() string {
	switch reduction := take(s, "reduction", "mean"); reduction {
	case "sum", "mean_with_sample_weight":
		return reduction
	case "mean", "sum_over_batch_size", "auto", "none":
	default:
		s.failf("want the reduction mean, sum or mean_with_sample_weight, got %q", reduction)
	}
	return "mean"
}
