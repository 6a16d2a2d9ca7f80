package dispatch

import (
	"errors"
	"unsafe"

	"github.com/moeshmem/moeshmem/dispatch/internal/gpu"
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/shmem"
)

const mailboxBytes = uint64(unsafe.Sizeof(abi.Mailbox{}))

// StartAtEpoch ages a fresh exchange. A barrier follows.
func (ex *Exchange) StartAtEpoch(epoch uint64) error {
	return ex.lanes[0].reset(abi.SlotState{Epoch: epoch, Rendezvous: 1<<32 - 4})
}

// Shared returns the exchange's part of the heap.
func (ex *Exchange) Shared() shmem.Buffer { return ex.shared }

// LoseDispatchFlag makes it seem that source was lost before its flag got here.
func (ex *Exchange) LoseDispatchFlag(source int) error {
	word, bytes := unsafe.Offsetof(abi.Mailbox{}.Dispatched), int64(8)
	if ex.plan.Multinode() {
		word, bytes = unsafe.Offsetof(abi.Mailbox{}.Message), 16
	}
	return ex.pe.Fill(ex.heapPart(ex.lanes[0].slot.Mailboxes+uint64(source)*mailboxBytes+uint64(word), bytes), 0)
}

// CountsThatPassAt returns how many of this shape's words in the count table would be taken for those of an epoch.
func (ex *Exchange) CountsThatPassAt(epoch int) (count int, err error) {
	p, words := ex.plan, make([]uint32, ex.plan.Experts)
	for source := 0; err == nil && source < p.PEs; source++ {
		row := ex.lanes[0].slot.CountTable + uint64(4*(epoch%2*p.PEs+source)*p.CountStride())
		err = ex.pe.Copy(shmem.HostBuffer(words), ex.heapPart(row, int64(4*len(words))))
		for _, word := range words {
			count += plan.OnlyIf((word^uint32(epoch)<<abi.CountBits)>>abi.CountBits == 0, 1)
		}
	}
	return count, err
}

// ScribbleFor spoils the rows and results that a source would write here in this shape.
func (ex *Exchange) ScribbleFor(source int) error {
	p, slot := ex.plan, &ex.lanes[0].slot
	region := slot.Region(source)
	spoil := func(at uint64, bytes int) error { return ex.pe.Fill(ex.heapPart(at, int64(bytes)), 0x01) }
	return errors.Join(spoil(region.IDs, 4*p.MaxTokens*p.Listed()), spoil(region.Rows, p.MaxTokens*p.RowBytes),
		spoil(slot.Inbox+uint64(source)*slot.InboxStride, p.InboxRows*p.InboxBytes))
}

// Overruns names the arrays that a flexible shape outgrows, in the room that it needs on one machine if it is not elastic.
func Overruns(c Config, pes, perMachine int) (names []string) {
	spec, _ := c.spec(pes)
	plain := spec
	plain.Maskable, plain.Elastic = false, false
	spec.Room = plan.New(plain, plan.Topology{PEs: pes}).Room
	p := plan.New(spec, plan.Topology{PEs: pes, PerMachine: perMachine, Packets: perMachine == 0})
	s, across := p.Slots(Footprint{})[0], p.Multinode()
	m, results := &s.Internode, min(p.TopK, p.Experts)*p.MaxTokens*p.ResultBytes
	check := func(name string, used bool, start uint64, bytes int, end uint64) {
		if used && start+uint64(bytes) > end {
			names = append(names, name)
		}
	}
	check("buffered rows", !across, s.Region(pes-1).Rows, p.MaxTokens*p.RowBytes, s.RowTokens)
	check("a region", !across, s.RecvRows, p.MaxTokens*p.RowBytes, s.Region(1).IDs)
	check("rows", true, s.Rows, p.Capacity*p.RowBytes, s.Results)
	check("results", true, s.Results, p.Capacity*p.ResultBytes, s.Inbox)
	check("an elastic inbox", p.Elastic, 0, p.Capacity/pes*p.ResultBytes, s.InboxStride)
	check("a packed inbox", across && !p.Elastic, s.Inbox, results, m.Messages)
	check("a message", across, uint64(m.HeaderBytes), p.MaxTokens*int(m.RecordBytes), m.MessageBytes)
	check("routes", true, s.Routes, 4*p.MaxTokens*p.TopK, s.RoutedIDs)
	check("staged rows", p.StagesRows, s.StagedScales, pes*p.MaxTokens*p.ScaleBytes, s.StagedResults)
	check("the send buffer", across, m.SendBuffer, p.Capacity*p.ResultBytes, m.RecordIndices)
	return names
}

// Scribble spoils everything that this PE's kernels ever write on the others.
func (ex *Exchange) Scribble() error {
	p, slot, me := ex.plan, &ex.lanes[0].slot, ex.info.Me
	spoil := func(array uint64, index, bytes int) error {
		return ex.fillPeers(int64(array)+int64(index*bytes), int64(bytes))
	}
	err := errors.Join(spoil(slot.Mailboxes, me, int(mailboxBytes)), spoil(slot.Inbox, me, p.InboxRows*p.InboxBytes))
	if m := &slot.Internode; p.Multinode() {
		defer func() { _ = endpoint.Of(ex.pe).Quiet() }() // it fails if the survivors have hung up
		return errors.Join(err, spoil(m.Messages, me, int(m.MessageBytes)), spoil(m.Messages, me+p.PEs, int(m.MessageBytes)))
	}
	if p.ByExpert {
		err = errors.Join(err, spoil(slot.CountTable, me, 4*p.Experts), spoil(slot.CountTable, me+p.PEs, 4*p.Experts))
	}
	return errors.Join(err, spoil(slot.RecvRows, me, p.MaxTokens*p.RowBytes), spoil(slot.RecvIDs, me, p.MaxTokens*4*p.TopK))
}

func (ex *Exchange) fillPeers(offset, bytes int64) (err error) {
	for pe := 0; err == nil && bytes > 0 && pe < ex.plan.PEs; pe++ {
		if ex.info.Near(pe) {
			err = endpoint.Of(ex.pe).Fill(ex.info.Heaps[pe].Slice(offset, bytes), 0x01)
		} else {
			err = ex.putLate(offset, bytes, pe)
		}
	}
	return err
}

// putLate goes round package shmem's checks.
func (ex *Exchange) putLate(offset, bytes int64, pe int) error {
	own := endpoint.Of(ex.pe)
	junk, err := own.Alloc(bytes)
	if err != nil {
		return err
	}
	return errors.Join(own.Fill(junk, 0x01), own.Put(offset, junk, pe))
}

// MessageBytes returns the size of a message with so many tokens.
func (ex *Exchange) MessageBytes(tokens int) int {
	return int(ex.plan.Internode.HeaderBytes) + tokens*int(ex.plan.Internode.RecordBytes)
}

// SetWorkgroups gives kernels the numbers that they would have on a GPU which processes share.
func (ex *Exchange) SetWorkgroups(waiting, working int) {
	ex.workgroups.Usual = gpu.Counts{Waiting: waiting, Working: working}
}

// Buffered says whether the rows that lane 0 last sent to pe went to its receive buffer, and not straight to their experts.
func (ex *Exchange) Buffered(pe int) (bool, error) {
	state, err := ex.lanes[0].readState()
	if ex.gpu == nil {
		state.Epoch = 0 // the CPU keeps only the last flags
	}
	return state.SentFlags[state.Epoch%2][pe]&abi.FlagBuffered != 0, err
}

// SendShortBatchesDirectly has a GPU store rows straight to their experts, however few they are.
func (ex *Exchange) SendShortBatchesDirectly() {
	for _, l := range ex.lanes {
		if executor, found := l.executor.(*gpu.Executor); found {
			executor.LeastDirectBytes = 0
		}
	}
}

// BatchOf returns a lane's buffers, before any dispatch.
func (ex *Exchange) BatchOf(lane int) Batch { return ex.lanes[lane].batch }

// OwnStream returns the stream on which lane 0 of a tiled exchange pulls its rows.
func (ex *Exchange) OwnStream() shmem.Stream { return ex.lanes[0].executor.(*gpu.Executor).OwnStream() }

// PeekEpoch returns the dispatches that lane 0 has begun. It waits for no kernel.
func (ex *Exchange) PeekEpoch() (uint32, error) {
	var epoch [1]uint32
	err := ex.pe.Peek(epoch[:], ex.privatePart(ex.lanes[0].slot.State, 4))
	return epoch[0], err
}

// PullShortBatches has a GPU pull a tiled exchange's rows, however few they are. Every PE must call it.
func (ex *Exchange) PullShortBatches() {
	for _, l := range ex.lanes {
		if executor, found := l.executor.(*gpu.Executor); found {
			executor.LeastPulledBytes = 0
		}
	}
}
