package endpoint

import (
	"errors"

	"github.com/moeshmem/moeshmem/internal/shm"
)

// OwnPinned returns zeroed host memory that the PE's kernels can write too. Close frees it.
func (l *Lifecycle) OwnPinned(bytes int64) (Span, error) {
	g, onGPU := l.endpoint.(*GPU)
	if !onGPU {
		return l.Own(l.endpoint.Alloc(bytes))
	}
	memory, err := shm.Private(bytes)
	if err != nil {
		return Span{}, err
	}
	p, err := g.Device.Register(memory)
	if err != nil {
		return Span{}, errors.Join(err, shm.Unmap(memory))
	}
	l.OnClose(g.own(func() error { return errors.Join(g.Device.Unregister(memory), shm.Unmap(memory)) }))
	return Span{Host: memory, Device: uint64(p), Len: bytes}, nil
}
