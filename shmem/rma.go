package shmem

import (
	"cmp"
	"fmt"
	"math"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/backend"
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

// Put copies all of src to the start of dst, which is symmetric, on peer. When it
// returns src may be reused. Only Quiet, Barrier or a signal says that it has arrived.
func (o *origin) Put(dst, src Buffer, peer int) error {
	return o.thenComplete(o.PutNBI(dst, src, peer), o.lendsSource(src, peer), peer)
}

// PutNBI starts a Put. src may be reused after Quiet.
func (o *origin) PutNBI(dst, src Buffer, peer int) error {
	if err := cmp.Or(o.usable(), o.pe.local("the source", src.span)); err != nil {
		return err
	}
	if src.Len() == 0 {
		return o.pe.checkPeer(peer)
	}
	offset, err := o.pe.remote("the destination", dst, peer)
	if err != nil {
		return err
	}
	if dst.Len() < src.Len() {
		return tooShort("Put", dst, src)
	}
	if same, err := o.pe.checkApart("Put", src, offset, src.Len(), peer); same || err != nil {
		return err
	}
	defer o.moved(src.Len(), peer)
	return o.pe.guard(func() error { return o.issuer.Put(offset, src.span, peer) })
}

// Get copies all of src, which is symmetric, from peer to the start of dst.
func (o *origin) Get(dst, src Buffer, peer int) error {
	err := o.thenComplete(o.startGet(dst, src, peer), o.queued(src, peer), peer)
	if err != nil || src.Len() == 0 {
		return err
	}
	return o.pe.info.CheckAnswers(peer)
}

// GetNBI starts a Get. dst holds the data after the next Quiet, unless that fails, as it
// does if the peer is on another machine and has been masked in between.
func (o *origin) GetNBI(dst, src Buffer, peer int) error {
	err := o.startGet(dst, src, peer)
	if err == nil && src.Len() > 0 && !o.pe.info.Near(peer) {
		o.asked.add(peer)
	}
	return err
}

func (o *origin) startGet(dst, src Buffer, peer int) error {
	if err := cmp.Or(o.usable(), o.pe.local("the destination", dst.span)); err != nil {
		return err
	}
	if src.Len() == 0 {
		return o.pe.checkPeer(peer)
	}
	offset, err := o.pe.remote("the source", src, peer)
	if err = cmp.Or(err, o.pe.info.CheckAnswers(peer)); err != nil {
		return err
	}
	if dst.Len() < src.Len() {
		return tooShort("Get", dst, src)
	}
	if same, err := o.pe.checkApart("Get", dst, offset, src.Len(), peer); same || err != nil {
		return err
	}
	defer o.moved(src.Len(), peer)
	return o.pe.guard(func() error { return o.issuer.Get(dst.span.Slice(0, src.Len()), offset, peer) })
}

// PutSignal is a Put followed by a signal: whoever sees the signal sees the data.
// src may be empty. One PE's signals to a word arrive in order, whatever their paths.
func (o *origin) PutSignal(dst, src Buffer, signal Signal, peer int) error {
	return o.thenComplete(o.PutSignalNBI(dst, src, signal, peer), o.lendsSource(src, peer), peer)
}

// PutSignalNBI starts a PutSignal. src may be reused after Quiet.
func (o *origin) PutSignalNBI(dst, src Buffer, signal Signal, peer int) error {
	offset, err := o.pe.words("the signal word", signal.Word, 8, peer)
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
	if err := o.PutNBI(dst, src, peer); err != nil {
		return err
	}
	defer o.moved(math.MaxInt64, peer) // a signal follows whatever is in the queue
	s := backend.Signal{Offset: offset, Value: signal.Value, Op: uint32(signal.Op)}
	return o.pe.guard(func() error { return o.issuer.Signal(s, peer) })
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

func (pe *PE) remote(name string, b Buffer, peer int) (int64, error) {
	if err := pe.checkPeer(peer); err != nil {
		return 0, err
	}
	return pe.symmetric(name, b)
}

// words checks a buffer that starts with a symmetric word of so many bytes.
func (pe *PE) words(name string, b Buffer, bytes int64, peer int) (int64, error) {
	offset, err := pe.remote(name, b, peer)
	if err == nil && (b.Len() < bytes || offset%bytes != 0) {
		err = fmt.Errorf("shmem: %s has %d bytes at offset %d: give %d bytes at a multiple of %[4]d", name, b.Len(), offset-abi.HeapReserve, bytes)
	}
	return offset, err
}
