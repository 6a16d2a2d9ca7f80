package dispatch

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Routing is where a batch's tokens went, kept in the caller's memory. It suits
// any exchange of the same PE whose Layout, Experts, TopK, MaxTokens, Alignment
// and Capacity are equal, until the next [shmem.PE.Mask].
type Routing struct {
	// Memory has a stamp, the lane's counts and tables, and the tokens' routes and weights.
	Memory shmem.Buffer
	// Count is the batch's tokens on this PE, and ByMask says that a mask routed them.
	Count  int
	ByMask bool
}

const keptStateOffset = uint64(unsafe.Offsetof(abi.LaneState{}.Origin))

// RoutingBytes returns the memory that SaveRouting needs for a batch of that many tokens.
func (ex *Exchange) RoutingBytes(tokens int) int64 {
	return ex.plan.routingBytes(form{max(tokens, 0), ex.plan.mostChoices()})
}

func (p *plan) routingBytes(f form) int64 {
	return abi.RoutingHeader + int64(p.keptBytes) + 4*int64(f.tokens)*int64(f.choices)<<one(p.byExpert)
}

func (p *plan) savedWeights(r Routing) shmem.Buffer {
	listed := 4 * int64(r.Count*p.TopK)
	return r.Memory.Slice(abi.RoutingHeader+int64(p.keptBytes)+listed, listed)
}

// routingStamp tells one PE's routings for this shape from any other bytes, once a form is added.
func (p *plan) routingStamp(pe int) uint64 {
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, pe, p.pes, p.Layout, p.Experts, p.TopK, p.MaxTokens, p.Alignment, p.capacity, p.inboxRows*one(p.multinode()))
	return hash.Sum64() | 1<<63
}

func (l *lane) checkRouting(r Routing, f form) error {
	ex := l.exchange
	if r.ByMask {
		if err := ex.checkMaskable(); err != nil {
			return err
		}
	}
	return cmp.Or(ex.refuseWithSums(true, "a saved routing"), ex.checkCount(r.Count),
		ex.check("Routing.Memory", r.Memory, 1, int(ex.plan.routingBytes(f)), 16), l.checkWritten("Routing.Memory", r.Memory))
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
	r := Routing{Memory: memory, Count: batch.tokens, ByMask: batch.byMask}
	if err := l.checkRouting(r, batch.form); err != nil {
		return Routing{}, err
	}
	return r, ex.note(l.pass(stream, pass{op: abi.PassSave, form: batch.form, table: memory}))
}

// Resume releases a lane's batch, and gives the lane a saved one to combine. Of
// its buffers only Results is set, and it may be written at once. Every PE must
// resume the same batch; if they do not, it fails on all of them.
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
	step := pass{op: abi.PassResume, form: ex.plan.formOf(&Tokens{Count: routing.Count, Routing: routing}), table: routing.Memory}
	if err := l.checkRouting(routing, step.form); err != nil {
		return Batch{}, cmp.Or(err, l.takeTurn(stream, CallResume))
	}
	sequence, err := l.renew(stream)
	if err == nil {
		err = ex.note(l.pass(stream, step))
	}
	if err != nil {
		return Batch{}, err
	}
	return Batch{
		Capacity: l.batch.Capacity, ExpertRows: l.batch.ExpertRows, Results: l.batch.Results,
		lane: l, form: step.form, byMask: routing.ByMask, indirect: true, sequence: sequence,
	}, nil
}

// Reopen follows a combine, and waits until every PE has read the batch's
// results. They may then be written and combined again. Every PE must call it, or none.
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
	l.resultsRead = false
	return ex.note(l.pass(stream, pass{op: abi.PassReopen}))
}
