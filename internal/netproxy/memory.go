package netproxy

import (
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// Memory is how the network proxy reaches its own machine's memory. The calls take effect in order, and by the next
// sync at the latest, which also reports their failures. The src of a write may be reused at once.
type Memory interface {
	write(dst drain.Region, src []byte)
	read(dst []byte, src drain.Region)
	// update applies an atomic entry to a word. If held is not nil, it gets the word's old value.
	update(held []byte, word drain.Region, e entry)
	sync() error
}

type hostMemory struct{}

func (hostMemory) write(dst drain.Region, src []byte) { copy(dst.Host, src) }
func (hostMemory) read(dst []byte, src drain.Region)  { copy(dst, src.Host) }
func (hostMemory) sync() error                        { return nil }

func (hostMemory) update(held []byte, word drain.Region, e entry) {
	value := shm.Update(word.Host, uint32(e.op), e.value, e.expected)
	copy(held, shm.BytesOf(&value))
}
