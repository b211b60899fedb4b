package integer

import (
	"sync"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// An Engine runs a model. It is safe for concurrent use.
type Engine struct {
	model *Model
	rules quantizers.Rules
	*schedule
	sessions sync.Pool
	stacked  func() *Engine // for batches, or nil
}

// NewEngine checks the model and prepares it to run. The model must not change
// afterwards.
func NewEngine(m *Model) (*Engine, error) {
	if err := m.Validate(); err != nil {
		return nil, err
	}
	stateless := m.Stateless()
	if err := shapes.CheckGrowth(stateless.elements()); err != nil {
		return nil, err
	}
	e := &Engine{model: m, rules: quantizers.RulesOf(m.Target), schedule: newSchedule(stateless)}
	e.sessions.New = func() any { return e.NewSession() }
	e.stacked = sync.OnceValue(func() *Engine {
		s := m.stacked()
		if s == nil {
			return nil
		}
		stacked, _ := NewEngine(s) // if it is too large, batches run a sample at a time
		return stacked
	})
	return e, nil
}

// Model returns the model that the engine runs.
func (e *Engine) Model() *Model { return e.model }
