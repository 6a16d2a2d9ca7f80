// Package dispatch sends each token of a mixture-of-experts layer to the PEs that
// hold its experts (dispatch), and sums what comes back (combine).
//
// On a GPU every call queues its kernels on the caller's stream and returns. None
// waits for the host or allocates, so calls can be captured in graphs; what the
// kernels find wrong comes from [Exchange.Err] or [Exchange.Wait]. On the CPU a
// call does its work before it returns, and returns those errors itself.
//
// A batch with bad input on any PE fails on all of them, and the next one works.
package dispatch

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

// Exchange is one PE's end of an all-to-all of tokens. A lane's calls take turns,
// and on a GPU must be in stream order; different lanes are independent.
type Exchange struct {
	plan  *plan
	pe    *shmem.PE
	info  *endpoint.PE
	gpu   *endpoint.GPU // nil on the CPU
	lanes []*lane
	fp8   hip.FP8Format

	shared  shmem.Buffer
	private endpoint.Span
	reports *endpoint.Reports
	module  *hip.Module // of the kernels for several machines

	life       *endpoint.Lifecycle
	workgroups workgroupPolicy
}

var exchangeKind = endpoint.Kind{Name: "an exchange", ErrClosed: ErrClosed, ErrBroken: ErrBroken}

// New allocates an exchange. It is collective, and fails on every PE or on none.
func New(pe *shmem.PE, config Config) (*Exchange, error) {
	if err := pe.Quiet(); err != nil {
		_ = pe.Refuse() // if the others do not come, the next call says so
		return nil, err
	}
	ex := &Exchange{pe: pe, info: endpoint.Of(pe).Info(), life: endpoint.NewLifecycle(endpoint.Of(pe), exchangeKind)}
	ex.gpu, _ = endpoint.Of(pe).(*endpoint.GPU)
	config = config.withDefaults()
	call := fmt.Sprintf("dispatch.New(%+v)", config)
	if config.Rows == FP8 {
		ex.fp8 = pe.Device().FP8()
	}
	if config.Rows == FP8 || config.Results == FP8 {
		call += fmt.Sprintf(" on a device whose FP8 is %s", pe.Device().FP8())
	}
	if err := ex.info.Agree(call); err != nil {
		return nil, err
	}
	if err := config.check(pe.Size()); err != nil {
		return nil, err
	}
	ex.plan = newPlan(config, pe.Size(), reachOf(ex.info))
	if err := ex.checkMasking(); err != nil {
		return nil, err
	}

	var err error
	if ex.shared, err = pe.Malloc(ex.plan.footprint.Heap); err != nil {
		if full, ok := errors.AsType[*heap.FullError](err); ok {
			return nil, &SizeError{Heap: full, MaxTokens: ex.plan.mostTokensIn(int64(full.Largest))}
		}
		return nil, err
	}
	ex.life.OwnBlock(ex.address(ex.shared))
	if err := ex.life.InStep(ex.makeLanes(), slices.Collect(ex.info.Live())); err != nil {
		return nil, errors.Join(err, ex.Close())
	}
	ex.info.Log.Debug("made an exchange", "pe", ex.info.Me, "config", config, "heap_bytes", ex.plan.footprint.Heap)
	return ex, nil
}

func (ex *Exchange) makeLanes() (err error) {
	p := ex.plan
	if ex.gpu == nil {
		ex.private, err = ex.life.Own(endpoint.Of(ex.pe).Alloc(p.footprint.Private))
	} else if err = ex.workgroups.choose(p.Config, ex.gpu.Program); err == nil {
		ex.private, err = ex.life.Own(ex.gpu.AllocForProxy(p.footprint.Private))
	}
	if err != nil {
		return err
	}
	private := shmem.HostBuffer(ex.private.Host)
	if ex.gpu != nil {
		private = shmem.DeviceBuffer(hip.Ptr(ex.private.Device), ex.private.Len)
		if ex.reports, err = ex.life.OwnReports(ex.gpu.NewReports(ex.private.Device, ex.explain)); err != nil {
			return err
		}
		if p.multinode() {
			if err := ex.loadInternode(); err != nil {
				return err
			}
		}
	}
	err = ex.pe.Fill(private.Slice(0, privateHeader), 0)
	next := Footprint{Private: privateHeader}
	for range p.Lanes {
		at := p.placeLane(&next)
		ex.markSparse(at)
		l := &lane{exchange: ex, batch: ex.batchAt(at), routed: private.Slice(int64(at.Routed), int64(4*p.MaxTokens*p.mostChoices()))}
		l.batch.lane, l.memory = l, ex.shared.Slice(int64(at.Mail), next.Heap-int64(at.Mail))
		l.counters = ex.shared.Slice(int64(at.Mail), int64(at.LandIDs-at.Mail))
		l.landedIDs = ex.shared.Slice(int64(at.LandIDs), int64(4*p.landingRows()*p.TopK))
		l.state = private.Slice(int64(at.State), int64(unsafe.Sizeof(abi.LaneState{})))
		l.roads = private.Slice(int64(at.internode.Roads), int64(unsafe.Sizeof(abi.Roads{}))*int64(one(p.multinode())))
		ex.rebase(&at)
		err = errors.Join(err, l.reset(abi.LaneState{}), l.makeMover(at))
		ex.lanes = append(ex.lanes, l)
	}
	return err
}

func (l *lane) makeMover(at places) (err error) {
	ex := l.exchange
	at.internode.Machines = uint32(len(ex.info.Machines))
	switch {
	case ex.gpu != nil && ex.plan.multinode():
		l.mover, err = newInternodeGPULane(ex, newGPULane(ex, at.Lane), at.internode)
	case ex.gpu != nil:
		l.mover = newGPULane(ex, at.Lane)
	case ex.plan.multinode():
		l.mover = newInternodeCPULane(newCPULane(ex, at.Lane), at.internode)
	default:
		l.mover = newCPULane(ex, at.Lane)
	}
	return err
}

func (ex *Exchange) batchAt(at places) Batch {
	p := ex.plan
	part := func(offset uint64, count, each int) shmem.Buffer {
		if count*each == 0 {
			return shmem.Buffer{}
		}
		return ex.shared.Slice(int64(offset), int64(count)*int64(each))
	}
	b := Batch{
		Capacity: p.capacity, ExpertRows: p.expertRows, RowStride: p.rowBytes, FP8: ex.fp8,
		ScaleStride: p.givenScaleBytes(), ScaleColumnStride: 4,
		Rows:    part(at.given.rows, p.capacity, p.rowBytes),
		Scales:  part(at.given.scales, p.givenScaleRows(), p.givenScaleBytes()),
		Sources: part(at.given.sources, p.capacity*one(p.Sources), 4),
		Results: part(at.given.results, p.capacity, p.outputBytes),
	}
	if p.ColumnMajor {
		b.ScaleStride, b.ScaleColumnStride = 4, 4*int(p.scaleLayout().ColumnWords)
	}
	if p.byExpert {
		_, local := p.LocalExperts(ex.info.Me, p.pes)
		b.IDs = part(at.given.ids, p.capacity, 4)
		b.Counts, b.Offsets = part(at.Counts, local, 4), part(at.Offsets, local, 4)
		b.SourceCounts = part(at.SourceCounts, p.pes*local*one(p.Sources), 4)
	} else {
		b.IDs, b.Weights = part(at.given.ids, p.capacity, 4*p.TopK), part(at.given.weights, p.capacity, 4*p.TopK)
		b.Counts, b.Offsets = part(at.Counts, p.pes, 4), part(at.Offsets, p.pes*one(p.Layout == Compact), 4)
	}
	return b
}

// heapOffset returns where the exchange's memory starts in the heap.
func (ex *Exchange) heapOffset() uint64 { return ex.info.HeapOffset(ex.address(ex.shared)) }

// rebase makes a lane's offsets into the exchange's memory offsets into the heap
// and, on a GPU, private addresses.
func (ex *Exchange) rebase(l *places) {
	s := &l.internode
	inHeap := ex.heapOffset()
	for _, offset := range []*uint64{
		&l.Mail, &l.ExpertCounts, &l.LandRows, &l.LandScales, &l.LandIDs, &l.LandWeights,
		&l.Rows, &l.Scales, &l.Results, &l.Inbox, &l.ResultWeights,
		&l.Counts, &l.Offsets, &l.RowExperts, &l.RowTokens, &l.SourceCounts, &s.Messages,
	} {
		*offset += inHeap
	}
	if ex.plan.Sources {
		l.LandTokens += inHeap
	}
	for _, offset := range []*uint64{
		&l.State, &l.Staging, &l.Routes, &l.Weights, &l.Places, &l.PullRows, &l.PushRows,
		&l.SegmentRows, &l.SegmentLens, &l.Routed, &l.StagedScales, &l.StagedResults,
		&s.Roads, &s.Tally, &s.Outbound, &s.Returns, &s.Entries, &s.Inlets, &s.Partials, &s.Relayed,
	} {
		*offset += ex.private.Device
	}
}

// Err returns the first error that a kernel has reported since the last call of
// Err or Wait. It waits for nothing, so it covers only the kernels that have finished.
func (ex *Exchange) Err() error {
	if err := ex.life.Enter(); err != nil {
		return err
	}
	defer ex.life.Leave()
	if ex.reports != nil {
		if status, found := ex.reports.Take(); found {
			return ex.note(ex.explain(status))
		}
	}
	return ex.life.Usable()
}

// FailStream has the exchange's later kernels act as under [shmem.Config.FailStream], for good.
// It first returns any error that Err would. No other call of the exchange may be under way.
func (ex *Exchange) FailStream() error {
	if err := ex.Err(); err != nil || ex.reports == nil {
		return err
	}
	ex.reports.FailStream(ex.gpu, ex.explain)
	return nil
}

// Wait waits for the work on stream, and returns Err.
func (ex *Exchange) Wait(stream shmem.Stream) error {
	if err := ex.life.Sync(stream); err != nil {
		return err
	}
	return ex.Err()
}

// note remembers an error that breaks the exchange. Nothing that a masked PE gets is good.
func (ex *Exchange) note(err error) error {
	if excluded := ex.info.Excluded(); excluded != nil {
		return excluded
	}
	if isLost(err) {
		_ = ex.life.Break(err) // only later calls get ErrBroken
	}
	return err
}

func (ex *Exchange) explain(status abi.Status) error { return ex.plan.explain(ex.info, status) }

// Close frees the exchange, broken or not. Its work must be done: Wait on any stream but the PE's own.
// It waits for no other PE, and the heap's memory is reused once all have closed. Closing twice is harmless.
func (ex *Exchange) Close() error { return ex.life.Close() }
