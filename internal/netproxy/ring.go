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

// The proxy writes the connection's state, and why it broke, between the ring's two cursors.
const (
	stateOffset = 64
	causeOffset = 68
)

const (
	stateConnecting = iota
	stateConnected
	stateBroken
)

// Ring is the ring to a remote PE. It has its own staging buffers, since a broken connection never releases any.
type Ring struct {
	*sdma.Ring
	// buffers holds abi.StagingSlots buffers of equal size.
	buffers []byte

	state      *atomic.Uint32
	cause      []byte
	dropped    *atomic.Uint64  // tells kernels, which cannot ask the host, that the PE was dropped
	withdrawal *abi.Withdrawal // a kernel's request to withdraw memory
}

// BufferBytes is the size of each staging buffer in a job of so many PEs.
func BufferBytes(pes int) int {
	const inAll, most = 32 << 20, 64 << 10
	return min(inAll/abi.StagingSlots>>bits.Len(uint(pes-1)), most)
}

// RingBytes is the memory that each Ring takes, with its staging buffers.
func RingBytes(pes int) int {
	return sdma.PacketsOffset + sdma.RingBytes + abi.StagingSlots*BufferBytes(pes)
}

// NewRings lays a ring for each PE over pes times RingBytes of memory.
func NewRings(memory []byte, pes int) (rings []*Ring, err error) {
	const buffersOffset = sdma.PacketsOffset + sdma.RingBytes
	each := RingBytes(pes)
	if len(memory) < each*pes {
		return nil, errors.New("netproxy: too little memory for the rings to remote PEs")
	}
	for pe := range pes {
		own := memory[pe*each:][:each]
		r := &Ring{
			buffers: own[buffersOffset:], state: shm.At[atomic.Uint32](own[stateOffset:]), cause: own[causeOffset:sdma.ReadPtrOffset],
			dropped:    shm.At[atomic.Uint64](own[sdma.ReadPtrOffset+8*abi.RemoteDroppedWord:]),
			withdrawal: shm.At[abi.Withdrawal](own[sdma.DoorbellOffset+8*abi.RemoteWithdrawalWord : stateOffset]),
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

// State says whether the peer has answered, or why the connection is broken.
func (r *Ring) State() (answered bool, broken error) {
	state := r.state.Load() // pairs with the proxy's stores
	if state == stateBroken {
		return false, errors.New(unix.ByteSliceToString(r.cause))
	}
	return state == stateConnected, nil
}
