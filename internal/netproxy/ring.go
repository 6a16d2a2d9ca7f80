package netproxy

import (
	"errors"
	"math/bits"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// The engine says how a link stands between the ring's two cursors.
const (
	stateOffset = 64
	causeOffset = 68
)

const (
	stateConnecting = iota
	stateConnected
	stateBroken
)

// Ring is the ring to a remote PE. It has staging buffers of its own, since
// a broken link would keep those that it shared with others.
type Ring struct {
	*sdma.Ring
	// Buffers holds abi.StagingSlots of equal size.
	buffers []byte

	state      *atomic.Uint32
	cause      []byte
	dropped    *atomic.Uint64  // for kernels, which cannot ask the host
	withdrawal *abi.Withdrawal // likewise
}

// BufferBytes is the size of those buffers in a job of so many PEs.
func BufferBytes(pes int) int {
	const inAll, most = 32 << 20, 64 << 10
	return min(inAll/abi.StagingSlots>>bits.Len(uint(pes-1)), most)
}

// RingBytes is the memory that each Ring takes.
func RingBytes(pes int) int {
	return sdma.PacketsOffset + sdma.RingBytes + abi.StagingSlots*BufferBytes(pes)
}

// NewRings lays a ring for each PE over pes times RingBytes of memory.
func NewRings(memory []byte, pes int) (rings []*Ring, err error) {
	const buffersOffset = sdma.PacketsOffset + sdma.RingBytes
	each := RingBytes(pes)
	if len(memory) < each*pes {
		return nil, errors.New("sdma: too little memory for the rings to remote PEs")
	}
	for pe := range pes {
		own := memory[pe*each:][:each]
		r := &Ring{
			buffers: own[buffersOffset:], state: shm.At[atomic.Uint32](own[stateOffset:]), cause: own[causeOffset:sdma.ReadPtrOffset],
			dropped: shm.At[atomic.Uint64](own[sdma.ReadPtrOffset+8*abi.RemoteDroppedWord:]), withdrawal: withdrawalIn(own),
		}
		if r.Ring, err = sdma.NewRing(own[:buffersOffset]); err != nil {
			return nil, err
		}
		rings = append(rings, r)
	}
	return rings, nil
}

// Buffer returns one staging buffer.
func (r *Ring) Buffer(index int) []byte {
	each := len(r.buffers) / abi.StagingSlots
	return r.buffers[index*each:][:each]
}

// Link says whether the peer has been heard from, or why the link is broken.
func (r *Ring) State() (answered bool, broken error) {
	state := r.state.Load() // pairs with the engine's stores
	if state == stateBroken {
		return false, errors.New(unix.ByteSliceToString(r.cause))
	}
	return state == stateConnected, nil
}

func (r *Ring) setBroken(cause error) {
	copy(r.cause, cause.Error())
	r.state.Store(stateBroken) // pairs with the load in Link
}
