package shmem

import (
	"errors"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// PutOnStream queues a Put on s, and returns. Later work on s finds the put complete.
//
// The calls that end in OnStream wait for nothing, so graphs can capture them. If such a call fails on the GPU, the
// PE's next Quiet after s has run returns the error. On the CPU each does its work at once.
func (pe *PE) PutOnStream(s Stream, dst, src Buffer, peer int) error {
	return pe.onStream(s, func(o *origin) error { return o.put(dst, src, nil, peer, inOrder) })
}

// GetOnStream queues a Get on s.
func (pe *PE) GetOnStream(s Stream, dst, src Buffer, peer int) error {
	return pe.onStream(s, func(o *origin) error { return o.get(dst, src, peer, inOrder) })
}

// PutSignalOnStream queues a PutSignal on s.
func (pe *PE) PutSignalOnStream(s Stream, dst, src Buffer, signal Signal, peer int) error {
	return pe.onStream(s, func(o *origin) error { return o.putSignal(dst, src, signal, peer, inOrder) })
}

// WaitUntilOnStream holds up the later work on s until this PE's own word compares with value.
func (pe *PE) WaitUntilOnStream(s Stream, word Buffer, comparison Comparison, value uint64) error {
	queue, err := pe.queue(s)
	if err == nil {
		_, err = pe.waitOn(queue, word, comparison, value)
	}
	return err
}

// BarrierOnStream queues a TeamBarrier on s.
func (pe *PE) BarrierOnStream(s Stream, t Team) error {
	queue, err := pe.queue(s)
	if err != nil {
		return err
	}
	return pe.barrierOn(queue, t)
}

func (pe *PE) queue(s Stream) (endpoint.Queue, error) {
	if pe.closed.Load() {
		return nil, ErrClosed
	}
	return pe.endpoint.On(s)
}

// onStream makes a transfer with the kernels of s.
func (pe *PE) onStream(s Stream, call func(o *origin) error) error {
	queue, err := pe.queue(s)
	if err != nil {
		return err
	}
	return call(&origin{pe: pe, issuer: queue})
}

// KernelContext has the bytes of moeshmem::Context, in kernels/include/moeshmem/device.h, which a
// kernel takes by value. Its layout is that of the header that came with this version of the library.
type KernelContext [unsafe.Sizeof(abi.Context{}) / 8]uint64

// KernelContext returns what the caller's own kernels need to make one-sided calls as this PE. It is valid until the PE
// closes. If a call in such a kernel fails, the PE's next Quiet after the kernel returns the error.
func (pe *PE) KernelContext() (context KernelContext, err error) {
	switch {
	case pe.closed.Load():
		err = ErrClosed
	case pe.gpu == nil:
		err = errors.New("shmem: the back end is the CPU, which runs no kernels: set Config.Backend to GPU")
	default:
		copy(shm.BytesOf(&context), shm.BytesOf(&pe.gpu.Context))
	}
	return context, err
}
