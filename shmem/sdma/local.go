package sdma

import (
	"github.com/moeshmem/moeshmem/internal/shm"
)

// localMemory is how the network engine reaches its own machine's memory. The calls take
// effect in order, by the next sync, which also reports their failures. Only src is free at once.
type localMemory interface {
	write(dst region, src []byte)
	read(dst []byte, src region)
	// update carries out an entry on a word, and fills held, if there is one, with what the word held.
	update(held []byte, word region, e entry)
	sync() error
}

type hostMemory struct{}

func (hostMemory) write(dst region, src []byte) { copy(dst.host, src) }
func (hostMemory) read(dst []byte, src region)  { copy(dst, src.host) }
func (hostMemory) sync() error                  { return nil }

func (hostMemory) update(held []byte, word region, e entry) {
	value := Update(word.host, uint32(e.op), e.value, e.expected)
	copy(held, shm.BytesOf(&value))
}
