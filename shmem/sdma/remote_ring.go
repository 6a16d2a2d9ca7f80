package sdma

import (
	"errors"
	"math/bits"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// RingBytes is the size of the rings that this package's engines drain: 512 slots.
const RingBytes = 16 << 10

// The engine says how a link stands between the ring's two cursors.
const (
	stateOffset = 64
	causeOffset = 68
)

const (
	linkSilent = iota
	linkAnswered
	linkBroken
)

// RemoteRing is the ring to a remote PE. It has staging buffers of its own, since
// a broken link would keep those that it shared with others.
type RemoteRing struct {
	*Ring
	// Buffers holds abi.StagingSlots of equal size.
	Buffers []byte

	state      *atomic.Uint32
	cause      []byte
	dropped    *atomic.Uint64  // for kernels, which cannot ask the host
	withdrawal *abi.Withdrawal // likewise
}

// RemoteBufferBytes is the size of those buffers in a job of so many PEs.
func RemoteBufferBytes(pes int) int {
	const inAll, most = 32 << 20, 64 << 10
	return min(inAll/abi.StagingSlots>>bits.Len(uint(pes-1)), most)
}

// RemoteRingBytes is the memory that each RemoteRing takes.
func RemoteRingBytes(pes int) int {
	return PacketsOffset + RingBytes + abi.StagingSlots*RemoteBufferBytes(pes)
}

// NewRemoteRings lays a ring for each PE over pes times RemoteRingBytes of memory.
func NewRemoteRings(memory []byte, pes int) (rings []*RemoteRing, err error) {
	const buffersOffset = PacketsOffset + RingBytes
	each := RemoteRingBytes(pes)
	if len(memory) < each*pes {
		return nil, errors.New("sdma: too little memory for the rings to remote PEs")
	}
	for pe := range pes {
		own := memory[pe*each:][:each]
		r := &RemoteRing{
			Buffers: own[buffersOffset:], state: shm.At[atomic.Uint32](own[stateOffset:]), cause: own[causeOffset:ReadPtrOffset],
			dropped: shm.At[atomic.Uint64](own[ReadPtrOffset+8*abi.RemoteDroppedWord:]), withdrawal: withdrawalIn(own),
		}
		if r.Ring, err = NewRing(own[:buffersOffset]); err != nil {
			return nil, err
		}
		rings = append(rings, r)
	}
	return rings, nil
}

// Buffer returns one staging buffer.
func (r *RemoteRing) Buffer(index int) []byte {
	each := len(r.Buffers) / abi.StagingSlots
	return r.Buffers[index*each:][:each]
}

// Link says whether the peer has been heard from, or why the link is broken.
func (r *RemoteRing) Link() (answered bool, broken error) {
	state := r.state.Load() // pairs with the engine's stores
	if state == linkBroken {
		return false, errors.New(unix.ByteSliceToString(r.cause))
	}
	return state == linkAnswered, nil
}

func (r *RemoteRing) setBroken(cause error) {
	copy(r.cause, cause.Error())
	r.state.Store(linkBroken) // pairs with the load in Link
}
