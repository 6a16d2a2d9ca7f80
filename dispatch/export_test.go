package dispatch

import (
	"errors"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// StartAtEpoch ages a fresh exchange. A barrier follows.
func (ex *Exchange) StartAtEpoch(epoch uint64) error {
	return ex.lanes[0].reset(abi.LaneState{Epoch: epoch, Meetings: 1<<32 - 4})
}

// LoseDispatchFlag makes it seem that source was lost before its flag got here.
func (ex *Exchange) LoseDispatchFlag(source int) error {
	word, bytes := dispatchedWord, int64(8)
	if ex.plan.multinode() {
		word, bytes = unsafe.Offsetof(abi.Mailbox{}.Message), 16
	}
	return ex.pe.Fill(ex.lanes[0].counters.Slice(int64(source)*int64(unsafe.Sizeof(abi.Mailbox{}))+int64(word), bytes), 0)
}

// Scribble spoils everything that this PE's kernels ever write on the others.
func (ex *Exchange) Scribble() (err error) {
	p, me := ex.plan, int64(ex.info.Me)
	at := p.placeLane(&Footprint{})
	if p.multinode() {
		defer func() { _ = endpoint.Of(ex.pe).Quiet() }() // it fails if the survivors have hung up
		return errors.Join(
			ex.fillPeers(int64(at.Mail)+me*int64(unsafe.Sizeof(abi.Mailbox{})), int64(unsafe.Sizeof(abi.Mailbox{}))),
			ex.fillPeers(int64(at.internode.Messages)+me*int64(at.internode.MessageBytes), int64(at.internode.MessageBytes)),
			ex.fillPeers(int64(at.internode.Messages)+(me+int64(p.pes))*int64(at.internode.MessageBytes), int64(at.internode.MessageBytes)),
			ex.fillPeers(int64(at.Inbox)+me*int64(p.inboxRows*p.returnBytes), int64(p.inboxRows*p.returnBytes)))
	}
	landing := int64(p.MaxTokens)
	for offset, bytes := range map[uint64]int64{
		at.Mail: int64(unsafe.Sizeof(abi.Mailbox{})), at.LandRows: landing * int64(p.rowBytes), at.LandIDs: landing * int64(4*p.TopK),
		at.Inbox: int64(p.inboxRows * p.resultBytes),
	} {
		err = errors.Join(err, ex.fillPeers(int64(offset)+me*bytes, bytes))
	}
	for table := range int64(2 * one(p.byExpert)) {
		err = errors.Join(err, ex.fillPeers(int64(at.ExpertCounts)+(table*int64(p.pes)+me)*int64(4*p.Experts), int64(4*p.Experts)))
	}
	return err
}

func (ex *Exchange) fillPeers(offset, bytes int64) (err error) {
	offset += int64(ex.heapOffset())
	for pe := 0; err == nil && bytes > 0 && pe < ex.plan.pes; pe++ {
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
	return message{Internode: &ex.plan.messages}.end(tokens)
}

// SetWorkgroups gives kernels the numbers that they would have on a GPU which processes share.
func (ex *Exchange) SetWorkgroups(waiting, working int) {
	ex.workgroups.usual = workgroupCounts{waiting, working}
}

// Landed says whether the rows that lane 0 last sent to pe landed, and did not go straight to their experts.
func (ex *Exchange) Landed(pe int) (bool, error) {
	state, err := ex.lanes[0].readState()
	return state.SentFlags[state.Epoch%2*uint64(one(ex.gpu != nil))][pe]&abi.FlagLanded != 0, err
}

// SendShortBatchesDirectly has a GPU store rows straight to their experts, however few they are.
func (ex *Exchange) SendShortBatchesDirectly() {
	for _, l := range ex.lanes {
		if gpu, found := l.mover.(*gpuLane); found {
			gpu.leastDirectBytes = 0
		}
	}
}
