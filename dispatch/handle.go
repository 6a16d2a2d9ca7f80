package dispatch

import (
	"cmp"
	"fmt"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Routing is a handle: where a batch's tokens went, kept in the caller's memory. It suits
// any exchange of the same PE whose Layout, Experts, TopK, MaxTokens, Alignment,
// Capacity and SumOnMachine are equal, until the next [shmem.PE.Mask].
type Routing struct {
	// Memory has a fingerprint, the lane's counts and tables, and the tokens' routes and weights.
	// Where gateways sum, it also has the routes of the tokens whose gateway this PE was.
	Memory shmem.Buffer
	// Count is the batch's tokens on this PE, and ByMask says that a mask routed them.
	Count  int
	ByMask bool
	// Tag is the caller's to set before Resume, which fails on all PEs if their tags differ.
	Tag uint32
	// Serial is from Arrange, and lets Resume do less. Clear it if you write to Memory.
	Serial uint64
}

// RoutingBytes returns the memory that SaveRouting needs for a batch of that many tokens.
func (ex *Exchange) RoutingBytes(tokens int) int64 {
	_, _, end := ex.plan.RelayParts(plan.BatchShape{Tokens: max(tokens, 0), Choices: ex.plan.MostChoices()})
	return end
}

func (l *lane) checkRouting(r Routing, shape plan.BatchShape) error {
	ex := l.exchange
	if r.ByMask {
		if err := ex.checkRoutingByMask(); err != nil {
			return err
		}
	}
	_, _, bytes := ex.plan.RelayParts(shape)
	return cmp.Or(ex.refuseIf(ex.plan.Flexible, "layout flexible has no saved routings: use layout masked"), ex.checkCount(r.Count),
		ex.check("Routing.Memory", r.Memory, 1, int(bytes), 16), l.checkWritten("Routing.Memory", r.Memory))
}

// SaveRouting copies a received batch's routing to memory, which is aligned to 16
// bytes. With it, Resume combines the batch after other dispatches, and
// Tokens.Routing sends new rows the same way. It involves no other PE.
func (ex *Exchange) SaveRouting(stream shmem.Stream, batch Batch, memory shmem.Buffer) (Routing, error) {
	if err := ex.life.Enter(); err != nil {
		return Routing{}, err
	}
	defer ex.life.Leave()
	l, err := ex.laneOf(stream, &batch)
	if err != nil {
		return Routing{}, err
	}
	defer l.mu.Unlock()
	if l.rowsSent {
		return Routing{}, fmt.Errorf("%w: call DispatchReceive before SaveRouting", ErrOutOfOrder)
	}
	if ex.plan.External {
		return Routing{}, ex.refuse("SaveRouting is not for layout %s: set Arrangement.Routing", External)
	}
	r := Routing{Memory: memory, Count: batch.shape.Tokens, ByMask: batch.byMask}
	if err := l.checkRouting(r, batch.shape); err != nil {
		return Routing{}, err
	}
	return r, ex.note(l.executor.Control(stream, plan.Control{Op: abi.ControlSave, BatchShape: batch.shape, Handle: memory}))
}

// Resume releases a lane's batch, and gives the lane a saved one to combine. Of
// its buffers only Results is set, and it may be written at once. Every PE must
// resume the same batch; if they do not, it fails on all of them, here or in the combine.
func (ex *Exchange) Resume(stream shmem.Stream, routing Routing, lane int) (Batch, error) {
	if err := ex.life.Enter(); err != nil {
		return Batch{}, err
	}
	defer ex.life.Leave()
	l, err := ex.laneFor(stream, CallResume, lane)
	if err != nil {
		return Batch{}, err
	}
	defer l.mu.Unlock()
	step := plan.Control{Op: abi.ControlResume, BatchShape: l.shapeOf(&Tokens{Count: routing.Count, Routing: routing}), Handle: routing.Memory, Tag: routing.Tag}
	if err := l.checkRouting(routing, step.BatchShape); err != nil {
		return Batch{}, cmp.Or(err, l.takeTurn(stream, CallResume))
	}
	arranged, capture := l.arranged, l.capture
	sequence, err := l.renew(stream)
	// The slot is as Arrange left it, unless a graph can have been replayed since.
	unchanged := arranged.lane == l && arranged.is(routing) && capture == l.capture && (capture != 0 || !l.captured)
	if err == nil && !unchanged {
		err = ex.note(l.executor.Control(stream, step))
	}
	if err != nil {
		return Batch{}, err
	}
	return Batch{
		Capacity: l.batch.Capacity, ExpertRows: l.batch.ExpertRows, Results: l.batch.Results,
		lane: l, shape: step.BatchShape, byMask: routing.ByMask, indirect: true, resumed: true, sequence: sequence,
	}, nil
}

// Reopen follows a combine, and waits until every PE has read the batch's
// results. They may then be written and combined again, and the done counters of Batch.Tiles are 0. Every PE must call it, or none.
func (ex *Exchange) Reopen(stream shmem.Stream, batch Batch) error {
	if err := ex.life.Enter(); err != nil {
		return err
	}
	defer ex.life.Leave()
	l, err := ex.laneOf(stream, &batch)
	if err != nil {
		return err
	}
	defer l.mu.Unlock()
	if l.rowsSent || l.resultsSent {
		return fmt.Errorf("%w: finish the dispatch or combine that is under way before Reopen", ErrOutOfOrder)
	}
	l.resultsRead, l.arranged = false, arrangedBatch{}
	return ex.note(l.executor.Control(stream, plan.Control{Op: abi.ControlReopen}))
}
