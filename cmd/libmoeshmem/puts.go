package main

// #include "bridge.h"
import "C"

import (
	"fmt"
	"unsafe"

	"github.com/moeshmem/moeshmem/shmem"
)

// issuer is a PE or a context.
type issuer interface {
	shmem.Issuer
	Put(dst, src shmem.Buffer, peer int) error
	PutNBI(dst, src shmem.Buffer, peer int) error
	Get(dst, src shmem.Buffer, peer int) error
	GetNBI(dst, src shmem.Buffer, peer int) error
	PutSignal(dst, src shmem.Buffer, signal shmem.Signal, peer int) error
	PutSignalNBI(dst, src shmem.Buffer, signal shmem.Signal, peer int) error
	Fence() error
	Quiet() error
}

// ownContext is what a moeshmem_context names. The default context has its PE's handle instead.
type ownContext struct {
	*shmem.Context
	child
}

func onContext(handle C.moeshmem_context, call func(pe *openPE, on issuer) error) C.moeshmem_status {
	return guard(func() error {
		if pe, err := find[openPE]("PE", uint64(handle.id)); err == nil {
			return pe.during("PE", func() error { return call(pe, pe.PE) })
		}
		c, err := find[ownContext]("context", uint64(handle.id))
		if err != nil {
			return err
		}
		return c.use("context", func() error { return call(c.pe, c.Context) })
	})
}

//export moeshmem_context_open
func moeshmem_context_open(of C.moeshmem_pe, handle *C.moeshmem_context) C.moeshmem_status {
	return onPE(of, func(pe *openPE) error {
		if handle == nil {
			return missing("context")
		}
		opened, err := pe.NewContext()
		if handle.id = 0; err == nil {
			handle.id = C.uint64_t(pe.adopt(&ownContext{Context: opened}, opened.Close))
		}
		return err
	})
}

//export moeshmem_context_close
func moeshmem_context_close(handle C.moeshmem_context) C.moeshmem_status {
	return closeChild[*ownContext](uint64(handle.id))
}

//export moeshmem_set_stream
func moeshmem_set_stream(handle C.moeshmem_pe, stream C.moeshmem_stream) C.moeshmem_status {
	return onPE(handle, func(pe *openPE) error { return pe.SetStream(shmem.Stream(stream)) })
}

// move is a put or a get.
type move struct {
	dst         unsafe.Pointer
	src         *C.const_void
	bytes, peer C.int64_t
}

func (m move) by(handle C.moeshmem_context, call func(on issuer, dst, src shmem.Buffer, peer int) error) C.moeshmem_status {
	return m.with(handle, func(_ *openPE, on issuer, dst, src shmem.Buffer, peer int) error { return call(on, dst, src, peer) })
}

func (m move) with(handle C.moeshmem_context, call func(pe *openPE, on issuer, dst, src shmem.Buffer, peer int) error) C.moeshmem_status {
	return onContext(handle, func(pe *openPE, on issuer) error {
		dst, src, err := pe.pair(m.dst, m.src, m.bytes)
		if err != nil {
			return err
		}
		return call(pe, on, dst, src, int(m.peer))
	})
}

//export moeshmem_put
func moeshmem_put(handle C.moeshmem_context, dst unsafe.Pointer, src *C.const_void, bytes, peer C.int64_t) C.moeshmem_status {
	return move{dst, src, bytes, peer}.by(handle, issuer.Put)
}

//export moeshmem_put_nbi
func moeshmem_put_nbi(handle C.moeshmem_context, dst unsafe.Pointer, src *C.const_void, bytes, peer C.int64_t) C.moeshmem_status {
	return move{dst, src, bytes, peer}.by(handle, issuer.PutNBI)
}

//export moeshmem_get
func moeshmem_get(handle C.moeshmem_context, dst unsafe.Pointer, src *C.const_void, bytes, peer C.int64_t) C.moeshmem_status {
	return move{dst, src, bytes, peer}.by(handle, issuer.Get)
}

//export moeshmem_get_nbi
func moeshmem_get_nbi(handle C.moeshmem_context, dst unsafe.Pointer, src *C.const_void, bytes, peer C.int64_t) C.moeshmem_status {
	return move{dst, src, bytes, peer}.by(handle, issuer.GetNBI)
}

func (pe *openPE) signal(word *C.uint64_t, value C.uint64_t, op C.moeshmem_signal_op) shmem.Signal {
	return shmem.Signal{Word: pe.wrap(unsafe.Pointer(word), 8), Value: uint64(value), Op: shmem.SignalOp(op)}
}

//export moeshmem_put_signal
func moeshmem_put_signal(handle C.moeshmem_context, dst unsafe.Pointer, src *C.const_void, bytes C.int64_t,
	word *C.uint64_t, value C.uint64_t, op C.moeshmem_signal_op, peer C.int64_t,
) C.moeshmem_status {
	return move{dst, src, bytes, peer}.with(handle, func(pe *openPE, on issuer, dst, src shmem.Buffer, peer int) error {
		return on.PutSignal(dst, src, pe.signal(word, value, op), peer)
	})
}

//export moeshmem_put_signal_nbi
func moeshmem_put_signal_nbi(handle C.moeshmem_context, dst unsafe.Pointer, src *C.const_void, bytes C.int64_t,
	word *C.uint64_t, value C.uint64_t, op C.moeshmem_signal_op, peer C.int64_t,
) C.moeshmem_status {
	return move{dst, src, bytes, peer}.with(handle, func(pe *openPE, on issuer, dst, src shmem.Buffer, peer int) error {
		return on.PutSignalNBI(dst, src, pe.signal(word, value, op), peer)
	})
}

//export moeshmem_put_on_stream
func moeshmem_put_on_stream(handle C.moeshmem_pe, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void, bytes, peer C.int64_t) C.moeshmem_status {
	return move{dst, src, bytes, peer}.with(C.moeshmem_context(handle), func(pe *openPE, _ issuer, dst, src shmem.Buffer, peer int) error {
		return pe.PutOnStream(shmem.Stream(stream), dst, src, peer)
	})
}

//export moeshmem_get_on_stream
func moeshmem_get_on_stream(handle C.moeshmem_pe, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void, bytes, peer C.int64_t) C.moeshmem_status {
	return move{dst, src, bytes, peer}.with(C.moeshmem_context(handle), func(pe *openPE, _ issuer, dst, src shmem.Buffer, peer int) error {
		return pe.GetOnStream(shmem.Stream(stream), dst, src, peer)
	})
}

//export moeshmem_put_signal_on_stream
func moeshmem_put_signal_on_stream(handle C.moeshmem_pe, stream C.moeshmem_stream, dst unsafe.Pointer, src *C.const_void, bytes C.int64_t,
	word *C.uint64_t, value C.uint64_t, op C.moeshmem_signal_op, peer C.int64_t,
) C.moeshmem_status {
	return move{dst, src, bytes, peer}.with(C.moeshmem_context(handle), func(pe *openPE, _ issuer, dst, src shmem.Buffer, peer int) error {
		return pe.PutSignalOnStream(shmem.Stream(stream), dst, src, pe.signal(word, value, op), peer)
	})
}

// valueCall moves one value between the host and a peer.
type valueCall func(on issuer, remote shmem.Buffer, value unsafe.Pointer, peer int) error

func putValue[T shmem.Number](on issuer, dst shmem.Buffer, value unsafe.Pointer, peer int) error {
	return shmem.PutValue(on, dst, *(*T)(value), peer)
}

func getValue[T shmem.Number](on issuer, src shmem.Buffer, value unsafe.Pointer, peer int) (err error) {
	*(*T)(value), err = shmem.GetValue[T](on, src, peer)
	return err
}

var (
	valuePuts = map[C.int64_t]valueCall{1: putValue[uint8], 2: putValue[uint16], 4: putValue[uint32], 8: putValue[uint64]}
	valueGets = map[C.int64_t]valueCall{1: getValue[uint8], 2: getValue[uint16], 4: getValue[uint32], 8: getValue[uint64]}
)

func moveValue(call valueCall, handle C.moeshmem_context, remote, value unsafe.Pointer, bytes, peer C.int64_t) C.moeshmem_status {
	return onContext(handle, func(pe *openPE, on issuer) error {
		if value == nil {
			return missing("value")
		}
		if call == nil {
			return fmt.Errorf("moeshmem: bytes is %d: a value has 1, 2, 4 or 8", bytes)
		}
		return call(on, pe.wrap(remote, int64(bytes)), value, int(peer))
	})
}

//export moeshmem_put_value
func moeshmem_put_value(handle C.moeshmem_context, dst unsafe.Pointer, value *C.const_void, bytes, peer C.int64_t) C.moeshmem_status {
	return moveValue(valuePuts[bytes], handle, dst, unsafe.Pointer(value), bytes, peer)
}

//export moeshmem_get_value
func moeshmem_get_value(handle C.moeshmem_context, value unsafe.Pointer, src *C.const_void, bytes, peer C.int64_t) C.moeshmem_status {
	return moveValue(valueGets[bytes], handle, unsafe.Pointer(src), value, bytes, peer)
}

//export moeshmem_fence
func moeshmem_fence(handle C.moeshmem_context) C.moeshmem_status {
	return onContext(handle, func(_ *openPE, on issuer) error { return on.Fence() })
}

//export moeshmem_quiet
func moeshmem_quiet(handle C.moeshmem_context) C.moeshmem_status {
	return onContext(handle, func(_ *openPE, on issuer) error { return on.Quiet() })
}
