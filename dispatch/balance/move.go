package balance

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/moeshmem/moeshmem/heap"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

// move is a change of placement between Move and Commit.
//
// Its puts write only spare memory, which is a block of the heap that lasts as long as the move. The heap never reuses
// a block that an excluded PE knew of, so that PE's late puts can reach neither a slot nor a later move.
type move struct {
	next      Placement
	transfers []transfer
	owners    []int
	// version is what Balancer.version becomes. members is the job's at the start.
	version uint64
	members control.Membership

	life   *endpoint.Lifecycle
	spare  shmem.Buffer
	sender *sender
}

// Move begins to send the weights that next needs, and returns while they travel. They wait in spare memory, which it takes from
// the heap, so steps go on with the present placement until Commit. It is collective. The weights must not change
// meanwhile, and PE.Admit would refuse a new PE, which lacks that memory.
func (b *Balancer) Move(next Placement) error {
	m := &move{owners: b.config.owners(b.pe.Size())}
	invalid := cmp.Or(b.checkIdle(), next.checkWhole(b.config))
	if invalid == nil {
		m.next = next.withShares()
	}
	return b.collective(fmt.Sprintf("Balancer.Move(from placement %016x to %016x)", b.present.digest(), m.next.digest()), invalid, func() error {
		m.version, m.members = b.info.Collectives(), *b.info.Membership()
		transfers, places, err := planTransfers(b.config, topologyOf(b.pe), b.present, m.next)
		if err != nil {
			return err
		}
		m.transfers, m.life = transfers, endpoint.NewLifecycle(endpoint.Of(b.pe), balancerKind)
		if m.spare, err = b.pe.Malloc(int64(places) * b.placeBytes()); err != nil {
			return fmt.Errorf("balance: a PE is to receive %d experts, which need spare memory: %w", places, err)
		}
		if places > 0 {
			m.life.OwnBlock(m.spare.Address())
		}
		context, err := b.pe.NewContext()
		if err == nil {
			m.life.OnClose(context.Close)
		}
		if err := m.life.InStep(err, nil); err != nil {
			return errors.Join(err, m.life.Close())
		}
		b.move, m.sender = m, startSender(context, b.putsOf(m), b.roundBytes())
		return nil
	})
}

func (b *Balancer) checkIdle() error {
	if b.move != nil {
		return errors.New("balance: a move has begun: end it with Balancer.Commit, or drop it with Balancer.Recover")
	}
	return nil
}

// placeBytes is the spare memory that one expert takes.
func (b *Balancer) placeBytes() (bytes int64) {
	for _, a := range b.weights {
		bytes += size.RoundUp(a.SlotBytes, heap.MinAlign)
	}
	return bytes
}

// eachArray gives visit each array's part of a transfer's spare memory, and of one of this PE's slots.
func (b *Balancer) eachArray(m *move, t transfer, slot int, visit func(spare, weights shmem.Buffer)) {
	at := int64(t.place) * b.placeBytes()
	for _, a := range b.weights {
		visit(m.spare.Slice(at, a.SlotBytes), a.Memory.Slice(int64(slot-b.first)*a.SlotBytes, a.SlotBytes))
		at += size.RoundUp(a.SlotBytes, heap.MinAlign)
	}
}

// putsOf returns this PE's puts to each PE.
func (b *Balancer) putsOf(m *move) [][]put {
	puts := make([][]put, b.pe.Size())
	for _, t := range m.transfers {
		if peer := m.owners[t.to[0]]; m.owners[t.from] == b.pe.Rank() {
			b.eachArray(m, t, t.from, func(spare, weights shmem.Buffer) { puts[peer] = append(puts[peer], put{spare, weights}) })
		}
	}
	return puts
}

// roundBytes returns how much may be in the ring to each PE at once. A dispatch's packets wait behind that, so
// it is about a millisecond's worth of the slowest link of its kind.
func (b *Balancer) roundBytes() []int64 {
	const nearGPU, other = 32 << 20, 4 << 20
	limits := slices.Repeat([]int64{other}, b.pe.Size())
	for pe := range limits {
		if b.pe.Device() != nil && b.info.Near(pe) {
			limits[pe] = nearGPU
		}
	}
	return limits
}

// Ready says whether the weights have arrived on every PE, so that Commit would not wait for them. It is collective, and
// gives all PEs the same answer. It waits neither for the weights nor for any stream.
func (b *Balancer) Ready() (ready bool, err error) {
	err = b.collective("Balancer.Ready()", b.checkMoving(), func() (err error) {
		ready, _, err = b.poll(0)
		return err
	})
	return ready, err
}

// Commit waits for the weights, copies them into their slots, and changes the table in place. It is
// collective, and comes between steps: every batch of the layer must have been combined.
//
// If it fails, call Recover, after PE.Mask if a wait has timed out. Until then the layer's dispatches may fail.
func (b *Balancer) Commit() error {
	return b.collective("Balancer.Commit()", b.checkMoving(), func() error {
		// The PEs meet at each heartbeat, so that a long move is not taken for a lost PE.
		heartbeat := min(b.info.Timeout/8, 10*time.Millisecond)
		for {
			ready, inDoubt, err := b.poll(heartbeat)
			switch {
			case inDoubt:
				return errors.Join(err, b.clearTable())
			case err != nil:
				return err
			case ready:
				return b.finishMove()
			}
		}
	})
}

func (b *Balancer) checkMoving() error {
	if b.move == nil {
		return errors.New("balance: no move has begun: call Balancer.Move first")
	}
	return nil
}

// poll waits a while for this PE's puts, and asks all PEs about theirs. inDoubt says that it
// failed here, while another PE may have found that all are done.
func (b *Balancer) poll(wait time.Duration) (ready, inDoubt bool, err error) {
	const sending, sent = "sending", "sent"
	done, failure := b.move.sender.await(wait)
	if timeout, is := errors.AsType[*shmem.TimeoutError](failure); is && b.config.Elastic && timeout.Peer >= 0 {
		_ = b.pe.Exclude(timeout.Peer) // if this PE is excluded itself, the gather says so
	}
	mine := sending
	if failure != nil {
		mine = failure.Error()
	} else if done {
		mine = sent
	}
	all, err := b.info.Gather(mine)
	if err != nil {
		return false, false, err
	}
	// If any PE went on without another's answer, all know of that exclusion after this rendezvous.
	if err := b.info.FirstFailure(nil); err != nil {
		return false, mine == sent, err
	}
	if *b.info.Membership() != b.move.members {
		return false, false, ErrInterrupted
	}
	for pe := range b.info.Live() {
		if all[pe] != sending && all[pe] != sent {
			return false, false, cmp.Or(failure, fmt.Errorf("balance: PE %d could not send its weights: %s", pe, all[pe]))
		}
	}
	return !slices.Contains(all, sending), false, nil
}

// finishMove is this PE's part of a commit. It involves no other PE.
func (b *Balancer) finishMove() (err error) {
	m := b.move
	for _, t := range m.transfers {
		for _, slot := range t.to {
			if m.owners[slot] == b.pe.Rank() {
				b.eachArray(m, t, slot, func(spare, weights shmem.Buffer) { err = cmp.Or(err, b.pe.Copy(weights, spare)) })
			}
		}
	}
	if b.version = m.version; err == nil {
		err = b.install(m.next)
	} else {
		// Nothing is known of what the slots now hold.
		b.present, err = emptyPlacement(b.config.Slots), errors.Join(err, b.clearTable())
	}
	return errors.Join(err, b.endMove())
}

// endMove stops any puts, and frees what the move holds.
func (b *Balancer) endMove() error {
	m := b.move
	if m == nil {
		return nil
	}
	b.move = nil
	m.sender.stop()
	return m.life.Close()
}
