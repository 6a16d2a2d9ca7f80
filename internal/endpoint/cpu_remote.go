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

// This file has the CPU's calls to remote PEs. They follow those of the device header.

func (c *CPU) startNetwork() error {
	// A PE that sleeps keeps its thread. Without a second thread, Go would poll the network only every 10 ms.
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
	// A PE may wait on a word in the heap of another near PE.
	wakeMachine := func() {
		for pe := range c.Home.Count {
			c.Wake(c.Home.First + pe)
		}
	}
	heap, crowded := c.Heaps[c.Me].Host, c.Process.severalPEs
	if c.remote, err = netproxy.StartThread(c.place(), heap, memory, crowded, wakeMachine, c.AbortUnlessExcluded); err != nil {
		return fmt.Errorf("shmem: %w", err)
	}
	c.Process.OnClose(c.remote.Close)
	c.Network, c.remoteStaging = c.remote, make([]chan stagingBuffer, c.PEs)
	for pe, ring := range c.remoteRings {
		if !c.Near(pe) {
			c.rings[pe], c.remoteStaging[pe] = ring.Ring, make(chan stagingBuffer, abi.StagingSlots)
			for index := range abi.StagingSlots {
				c.remoteStaging[pe] <- stagingBuffer{memory: ring.Buffer(index), index: index, pe: pe}
			}
		}
	}
	return nil
}

func (c *CPU) putRemote(offset int64, src []byte, pe int) (err error) {
	at := abi.RemoteHeap + uint64(offset)
	if len(src) > abi.RemoteShortBytes && c.Reaches(src) {
		_, err = c.submitCopy(pe, at, shm.Address(src), uint64(len(src)))
		c.startLong(len(src))
		return err
	}
	for err == nil && len(src) > 0 {
		err = c.withStaging(c.remoteStaging[pe], pe, func(staged stagingBuffer) (uint64, error) {
			chunk := uint64(copy(staged.memory, src))
			at, src = at+chunk, src[chunk:]
			return c.submitCopy(pe, at-chunk, shm.Address(staged.memory), chunk)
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
		err = c.withStaging(c.remoteStaging[pe], pe, func(staged stagingBuffer) (cursor uint64, err error) {
			chunk := min(len(dst), len(staged.memory))
			if cursor, err = c.submitCopy(pe, shm.Address(staged.memory), at, uint64(chunk)); err == nil {
				err = c.AwaitQueue(pe, cursor)
			}
			if err == nil {
				at, dst = at+uint64(chunk), dst[copy(dst, staged.memory):]
			}
			return cursor, err
		})
	}
	return err
}

// startLong has the proxy start a long copy while the caller goes on, if there is a core
// for it. If not, it is cheaper to let copies gather and be joined.
func (c *CPU) startLong(bytes int) {
	if int64(bytes) >= c.Threshold && c.proxiesHaveCores() {
		c.remote.HandOver()
	}
}

func (c *CPU) proxiesHaveCores() bool { return c.HasCores(2) }

// signalRemote sends the signal at once, with the short puts before it.
func (c *CPU) signalRemote(s Signal, pe int) error {
	_, err := c.submit(pe, s.ringSlot(abi.RemoteHeap))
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
	err = c.withStaging(c.remoteStaging[pe], pe, func(staged stagingBuffer) (cursor uint64, err error) {
		clear(staged.memory[:8])
		p.Answer = uint32(staged.index + 1)
		if cursor, err = c.submit(pe, sdma.Slot{p}); err == nil {
			err = c.AwaitQueue(pe, cursor)
		}
		if err == nil {
			held = binary.NativeEndian.Uint64(staged.memory)
		}
		return cursor, err
	})
	return held, err
}
