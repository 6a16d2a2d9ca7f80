package netproxy

import (
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// localMemory is how the network engine reaches its own machine's memory. The calls take
// effect in order, by the next sync, which also reports their failures. Only src is free at once.
type Memory interface {
	write(dst drain.Region, src []byte)
	read(dst []byte, src drain.Region)
	// update carries out an entry on a word, and fills held, if there is one, with what the word held.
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
