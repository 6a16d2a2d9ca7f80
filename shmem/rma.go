package shmem

import (
	"cmp"
	"fmt"
	"math"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
)

// SignalOp is what a signal does to its word.
type SignalOp uint32

// The operations.
const (
	SignalSet SignalOp = abi.SignalSet
	SignalAdd SignalOp = abi.SignalAdd
)

// Signal updates a 64-bit word of the symmetric heap on the target of a put. A
// word that is set, not added to, must have one writing PE.
type Signal struct {
	Word  Buffer
	Value uint64
	Op    SignalOp
}

// Put copies all of src to the start of dst, which is symmetric, on peer. When it returns,
// even with an error, src may be reused. Only Quiet, Barrier or a signal says that it has arrived.
func (o *origin) Put(dst, src Buffer, peer int) error { return o.put(dst, src, nil, peer, blocking) }

// PutNBI starts a Put. src may be reused after Quiet.
func (o *origin) PutNBI(dst, src Buffer, peer int) error {
	return o.put(dst, src, nil, peer, nonBlocking)
}

// put carries out every kind of put, and then the signal, if there is one.
func (o *origin) put(dst, src Buffer, signal *endpoint.Signal, peer int, wait completion) error {
	offset, moves, err := o.checkPut(dst, src, peer)
	if err != nil {
		return err
	}
	t := endpoint.Transfer{Op: abi.HostPut, PE: peer}
	if moves {
		t.Local = src.span
		defer o.noteTransfer(src.Len(), peer)
	}
	if signal != nil {
		defer o.noteTransfer(math.MaxInt64, peer) // a signal follows whatever is in the queue
	}
	return o.transfer(t, wait, signal != nil, func() (err error) {
		if moves {
			err = o.issuer.Put(offset, src.span, peer)
		}
		if err == nil && signal != nil {
			err = o.issuer.Signal(*signal, peer)
		}
		return err
	})
}

func (o *origin) checkPut(dst, src Buffer, peer int) (offset int64, moves bool, err error) {
	if err := cmp.Or(o.usable(), o.pe.checkLocal("the source", src.span)); err != nil {
		return 0, false, err
	}
	if src.Len() == 0 {
		return 0, false, o.pe.checkPeer(peer)
	}
	if offset, err = o.pe.offsetOn("the destination", dst, peer); err != nil {
		return 0, false, err
	}
	if dst.Len() < src.Len() {
		return 0, false, tooShort("Put", dst, src)
	}
	same, err := o.pe.checkApart("Put", src, offset, src.Len(), peer)
	return offset, !same, err
}

// Get copies all of src, which is symmetric, from peer to the start of dst. If it
// fails, dst may hold some of the data, and gets no more.
func (o *origin) Get(dst, src Buffer, peer int) error { return o.get(dst, src, peer, blocking) }

// GetNBI starts a Get. dst holds the data after the next Quiet that succeeds. That Quiet fails if the peer is on
// another machine and has been excluded in the meantime.
func (o *origin) GetNBI(dst, src Buffer, peer int) error {
	err := o.get(dst, src, peer, nonBlocking)
	if err == nil && src.Len() > 0 && !o.pe.info.Near(peer) {
		o.getsSince.CompareAndSwap(0, o.pe.info.Membership().Generation+1) // pairs with the swap in Quiet
		o.remoteGets.Add(peer)
	}
	return err
}

func (o *origin) get(dst, src Buffer, peer int, wait completion) error {
	if err := cmp.Or(o.usable(), o.pe.checkLocal("the destination", dst.span)); err != nil {
		return err
	}
	if src.Len() == 0 {
		return o.pe.checkPeer(peer)
	}
	offset, err := o.pe.offsetOn("the source", src, peer)
	// A remote PE may be excluded at any time before its data comes, so its Quiet has to check in any case.
	if err == nil && (wait != nonBlocking || o.pe.info.Near(peer) || o.pe.info.IsExcluded(peer)) {
		err = o.pe.info.CheckReadable(peer)
	}
	if err != nil {
		return err
	}
	if dst.Len() < src.Len() {
		return tooShort("Get", dst, src)
	}
	if same, err := o.pe.checkApart("Get", dst, offset, src.Len(), peer); same || err != nil {
		return err
	}
	defer o.noteTransfer(src.Len(), peer)
	t := endpoint.Transfer{Op: abi.HostGet, Local: dst.span.Slice(0, src.Len()), PE: peer}
	return o.transfer(t, wait, false, func() error { return o.issuer.Get(t.Local, offset, peer) })
}

// PutSignal is a Put followed by a signal: whoever sees the signal sees the data.
// src may be empty. One PE's signals to a word arrive in order, whatever their paths.
func (o *origin) PutSignal(dst, src Buffer, signal Signal, peer int) error {
	return o.putSignal(dst, src, signal, peer, blocking)
}

// PutSignalNBI starts a PutSignal. src may be reused after Quiet.
func (o *origin) PutSignalNBI(dst, src Buffer, signal Signal, peer int) error {
	return o.putSignal(dst, src, signal, peer, nonBlocking)
}

func (o *origin) putSignal(dst, src Buffer, signal Signal, peer int, wait completion) error {
	offset, err := o.pe.wordOn("the signal word", signal.Word, 8, peer)
	if err != nil {
		return err
	}
	if signal.Op > SignalAdd {
		return fmt.Errorf("shmem: signal operation %d: use SignalSet or SignalAdd", signal.Op)
	}
	if signal.Op == SignalAdd {
		if err := o.pe.checkAtomics(peer); err != nil {
			return err
		}
	}
	return o.put(dst, src, &endpoint.Signal{Offset: offset, Value: signal.Value, Op: uint32(signal.Op)}, peer, wait)
}

// transfer runs start under the PE's guard, and then waits as wait says. signals says that start ends with a signal.
func (o *origin) transfer(t endpoint.Transfer, wait completion, signals bool, start func() error) error {
	return o.pe.guard(func() error {
		err := start()
		inUse := o.usesPackets(t.Local.Len, t.PE)
		if t.Op == abi.HostPut && wait == blocking {
			inUse = o.sendsInPlace(t.Local.Len, t.PE)
		}
		switch {
		case wait == nonBlocking:
			return err
		case inUse && t.Local.Len > 0:
			return o.issuer.Finish(t, err)
		case err != nil:
			return err
		case wait == blocking:
			return o.issuer.Complete(abi.PESet{})
		case o.usesPackets(math.MaxInt64, t.PE) && signals:
			return o.issuer.Complete(endpoint.Only(t.PE))
		}
		return nil
	})
}

// completion says what a transfer's call waits for.
type completion int

const (
	nonBlocking completion = iota
	blocking               // until the local memory may be reused
	inOrder                // until later work on the stream will find the transfer complete
)

// sendsInPlace says whether packets may still read a put's source after it has started. A short put to a remote PE is
// staged instead, so that it waits for no round trip.
func (o *origin) sendsInPlace(bytes int64, peer int) bool {
	return o.usesPackets(bytes, peer) && (o.pe.info.Near(peer) || bytes > abi.RemoteShortBytes)
}

// usesPackets says whether a transfer becomes packets.
func (o *origin) usesPackets(bytes int64, peer int) bool {
	return o.pe.info.Links[peer].UsesPackets(bytes)
}

func (pe *PE) checkPeer(peer int) error {
	if pe.closed.Load() {
		return ErrClosed
	}
	if peer < 0 || peer >= pe.info.PEs {
		return fmt.Errorf("shmem: there is no PE %d: use 0 to %d", peer, pe.info.PEs-1)
	}
	return nil
}

// offsetOn checks a peer and a symmetric buffer, and returns the buffer's offset in the heap.
func (pe *PE) offsetOn(name string, b Buffer, peer int) (int64, error) {
	if err := pe.checkPeer(peer); err != nil {
		return 0, err
	}
	return pe.symmetric(name, b)
}

// wordOn is offsetOn for a buffer that must start with an aligned word of so many bytes.
func (pe *PE) wordOn(name string, b Buffer, bytes int64, peer int) (int64, error) {
	offset, err := pe.offsetOn(name, b, peer)
	if err == nil && (b.Len() < bytes || offset%bytes != 0) {
		err = fmt.Errorf("shmem: %s has %d bytes at offset %d: give %d bytes at a multiple of %[4]d", name, b.Len(), offset-abi.HeapReserve, bytes)
	}
	return offset, err
}

// checkApart refuses a transfer that would overwrite its source before reading it. same says that the source is the
// destination, so there is nothing to move.
func (pe *PE) checkApart(call string, local Buffer, offset, bytes int64, peer int) (same bool, err error) {
	heap := pe.info.Heaps[peer]
	if !pe.info.Near(peer) || (heap.Device == 0) != (local.span.Device == 0) {
		return false, nil
	}
	distance := int64(local.Address()-heap.Address()) - offset
	if distance != 0 && -bytes < distance && distance < bytes {
		err = fmt.Errorf("shmem: %s of %d bytes between ranges that start %d apart, and so overlap: go through a third buffer",
			call, bytes, max(distance, -distance))
	}
	return distance == 0, err
}
