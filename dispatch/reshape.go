package dispatch

import (
	"fmt"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
)

// shapes is what an exchange shares with those that Reshape has made of it.
type shapes struct {
	owner  *Exchange // of the memory
	config Config    // the owner's
	// latest began the last batch. A kernel's report has no shape, so messages use this one's.
	latest atomic.Pointer[Exchange]
}

func newShapes(owner *Exchange, config Config) *shapes {
	s := &shapes{owner: owner, config: config}
	s.latest.Store(owner)
	return s
}

func (ex *Exchange) noteShape() {
	if ex.plan.Reshapes() {
		ex.latest.Store(ex) // pairs with the load in describe
	}
}

func (ex *Exchange) describeShape() string {
	p := ex.plan
	if p.Flexible {
		return fmt.Sprintf("%s rows of %d channels with %d bytes of %s scales, %d experts, room for %d tokens",
			p.Format.Rows, p.Hidden, p.ShownScaleBytes(), p.Format.Scales, p.Experts, p.MaxTokens)
	}
	return fmt.Sprintf("rows of %d bytes with %d of scales, top-%d of %d experts, room for %d tokens", p.InputBytes, p.ScaleBytes, p.TopK, p.Experts, p.MaxTokens)
}

// ShapeError says that a shape does not fit its Room, or the exchange that Reshape was to take it from.
type ShapeError struct {
	Config Config
	// MaxTokens is the most that would fit.
	MaxTokens int
}

func (e *ShapeError) Error() string {
	return fmt.Sprintf("dispatch: the exchange has room for %d tokens of this shape, and MaxTokens is %d: lower that, or make the exchange larger",
		e.MaxTokens, e.Config.MaxTokens)
}

func checkRoom(p *plan.Plan, config Config) error {
	if p.Flexible && p.LeastRoom() > p.Room {
		return &ShapeError{config, p.MostTokensOf(p.Spec)}
	}
	return nil
}

// Reshape returns an exchange of another shape that shares this one's lanes and memory, in layout External or Flexible.
// It involves no other PE and no device, so it can be called while a graph is captured.
//
// The shape may differ in its sizes and its kind of rows. In External it fits if MaxTokens tokens take no more bytes of rows,
// of scales, of results and of ids than those of the shape that New was given. In Flexible it fits if it needs no more Room,
// and its own Room is ignored. A call on any of the shapes is a call on the shared lane, and fails on all PEs
// if they use different ones. The new shape ends when the exchange from New is closed, and its own Close does nothing.
func (ex *Exchange) Reshape(config Config) (*Exchange, error) {
	if err := ex.life.Enter(); err != nil {
		return nil, err
	}
	defer ex.life.Leave()
	config, owner := config.withDefaults(), ex.owner
	spec, err := config.spec(ex.info.PEs)
	switch {
	case err != nil:
		return nil, err
	case !spec.Reshapes() || spec.Layout != owner.plan.Layout:
		return nil, ex.refuse("Reshape is from layout %s to layout %s: use layout external or flexible for both", owner.plan.Name, spec.Name)
	case config.Maskable != ex.config.Maskable || config.Elastic != ex.config.Elastic || config.SumOnMachine != ex.config.SumOnMachine:
		return nil, ex.refuse("Reshape changes Config.Maskable, Config.Elastic or Config.SumOnMachine: keep the exchange's")
	case spec.External && spec.Maskable:
		return nil, ex.refuse("Reshape would move the rows to which an excluded PE may still write: "+
			"use layout %s, or leave out Config.Maskable and Config.Elastic", Flexible)
	case config.Lanes != ex.config.Lanes || config.Workgroups != ex.config.Workgroups:
		return nil, ex.refuse("Reshape has %d lanes and %d workgroups: keep the exchange's, which are %d and %d",
			config.Lanes, config.Workgroups, ex.config.Lanes, ex.config.Workgroups)
	}
	return owner.withSpec(config, spec)
}

func (ex *Exchange) withSpec(config Config, spec plan.Spec) (*Exchange, error) {
	shape := *ex
	if shape.plan, shape.lanes = ex.plan.Reshape(spec), nil; shape.plan == nil {
		return nil, &ShapeError{config, ex.plan.MostTokensOf(spec)}
	}
	if err := shape.placeLanes(); err != nil {
		return nil, err
	}
	for i, l := range shape.lanes {
		l.laneState = ex.lanes[i].laneState
	}
	shape.useBlockScaledKernels()
	return &shape, nil
}
