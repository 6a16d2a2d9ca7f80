package endpoint

import (
	"encoding/binary"
	"fmt"
	"runtime"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

// The CPU's calls to remote PEs. They follow those of the device header.

// remoteBuffer is one of a link's staging buffers, with the packet that used it last.
type remoteBuffer struct {
	index  int
	cursor uint64
}

func (c *CPU) startNetwork() error {
	// A PE that sleeps keeps its thread. With no other, Go would look at the network only every 10 ms.
	if runtime.GOMAXPROCS(0) == 1 {
		runtime.GOMAXPROCS(2)
	}
	memory, err := c.Process.MapPrivate(int64(netproxy.RingBytes(c.PEs) * c.PEs))
	if err != nil {
		return err
	}
	if c.remoteRings, err = netproxy.NewRings(memory, c.PEs); err != nil {
		return err
	}
	// A PE may wait on a word in its neighbour's heap.
	wakeMachine := func() {
		for pe := range c.Home.Count {
			c.Wake(c.Home.First + pe)
		}
	}
	crowded := c.Process.severalPEs
	if c.remote, err = netproxy.StartThread(c.place(), c.Heaps[c.Me].Host, memory, crowded, wakeMachine, c.AbortUnlessExcluded); err != nil {
		return fmt.Errorf("shmem: %w", err)
	}
	c.Process.OnClose(c.remote.Close)
	c.network, c.remoteBuffers = c.remote, make([]chan remoteBuffer, c.PEs)
	for pe, ring := range c.remoteRings {
		if !c.Near(pe) {
			c.rings[pe], c.remoteBuffers[pe] = ring.Ring, make(chan remoteBuffer, abi.StagingSlots)
			for index := range abi.StagingSlots {
				c.remoteBuffers[pe] <- remoteBuffer{index: index}
			}
		}
	}
	return nil
}

// withBuffer lends use a staging buffer of the link to pe. use returns the cursor past the packet that names it.
func (c *CPU) withBuffer(pe int, use func(index int, memory []byte) (uint64, error)) error {
	buffer := <-c.remoteBuffers[pe] // every borrower returns it within a deadline
	defer func() { c.remoteBuffers[pe] <- buffer }()
	if err := c.AwaitQueue(pe, buffer.cursor); err != nil {
		return err
	}
	cursor, err := use(buffer.index, c.remoteRings[pe].Buffer(buffer.index))
	buffer.cursor = max(buffer.cursor, cursor)
	return err
}

func (c *CPU) putRemote(offset int64, src []byte, pe int) (err error) {
	at := abi.RemoteHeap + uint64(offset)
	if len(src) > abi.RemoteShortBytes && c.Reaches(src) {
		_, err = c.submitCopy(pe, at, shm.Address(src), uint64(len(src)))
		c.startLong(len(src))
		return err
	}
	for err == nil && len(src) > 0 {
		err = c.withBuffer(pe, func(_ int, buffer []byte) (uint64, error) {
			piece := uint64(copy(buffer, src))
			at, src = at+piece, src[piece:]
			return c.submitCopy(pe, at-piece, shm.Address(buffer), piece)
		})
	}
	return err
}

func (c *CPU) getRemote(dst []byte, offset int64, pe int) (err error) {
	at := abi.RemoteHeap + uint64(offset)
	if c.Reaches(dst) {
		_, err = c.submitCopy(pe, shm.Address(dst), at, uint64(len(dst)))
		c.startLong(len(dst))
		return err
	}
	for err == nil && len(dst) > 0 {
		err = c.withBuffer(pe, func(_ int, buffer []byte) (cursor uint64, err error) {
			piece := min(len(dst), len(buffer))
			if cursor, err = c.submitCopy(pe, shm.Address(buffer), at, uint64(piece)); err == nil {
				err = c.AwaitQueue(pe, cursor)
			}
			if err == nil {
				at, dst = at+uint64(piece), dst[copy(dst, buffer):]
			}
			return cursor, err
		})
	}
	return err
}

// startLong has the engine start a long copy while the caller goes on, if there is a core
// for it. If not, it is cheaper to let copies gather and be joined.
func (c *CPU) startLong(bytes int) {
	if int64(bytes) >= c.Threshold && c.proxiesHaveCores() {
		c.remote.HandOver()
	}
}

func (c *CPU) proxiesHaveCores() bool { return c.HasCores(2) }

// signalRemote sends the signal at once, with the short puts before it.
func (c *CPU) signalRemote(s Signal, pe int) error {
	_, err := c.submit(pe, s.slot(abi.RemoteHeap))
	if !c.proxiesHaveCores() || !c.remote.HandedOver() {
		c.remote.Help()
	}
	return err
}

func (c *CPU) atomicRemote(a Atomic, pe int) (held uint64, err error) {
	p := sdma.Packet{Op: sdma.Word, Mode: uint8(a.Op), Dst: abi.RemoteHeap + uint64(a.Offset), Bytes: uint64(a.Bytes), Value: a.Value, Expected: a.Expected}
	if !a.Fetch {
		_, err = c.submit(pe, sdma.Slot{p})
		return 0, err
	}
	err = c.withBuffer(pe, func(index int, buffer []byte) (cursor uint64, err error) {
		clear(buffer[:8])
		p.Answer = uint32(index + 1)
		if cursor, err = c.submit(pe, sdma.Slot{p}); err == nil {
			err = c.AwaitQueue(pe, cursor)
		}
		if err == nil {
			held = binary.NativeEndian.Uint64(buffer)
		}
		return cursor, err
	})
	return held, err
}
