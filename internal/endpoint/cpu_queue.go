package endpoint

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem/sdma"
)

func (c *CPU) submit(pe int, slot sdma.Slot) (uint64, error) {
	cursor, ok := c.rings[pe].Submit(slot, func(cursor *atomic.Uint64, target uint64) bool {
		if c.rings[pe].IsReadPtr(cursor) {
			c.waits[pe].ringFull.Add(1)
		}
		return c.awaitProxy(pe, func() bool { return cursor.Load() >= target })
	})
	if !ok {
		return 0, c.StalledOnQueue(pe)
	}
	if c.Near(pe) {
		c.proxy.Kick()
	} else {
		c.remote.Kick()
	}
	c.Wake(c.Me) // another producer may be waiting for its turn
	return cursor, nil
}

// Await waits until ready holds, or returns false.
func (c *CPU) Await(ready func() bool) bool { return c.AwaitNeeding(control.AnyPE, c.Timeout, ready) }

// AwaitNeeding is the PE's, but first lends the engines this core.
func (c *CPU) AwaitNeeding(needs func(pe int) bool, timeout time.Duration, ready func() bool) bool {
	if ready() {
		return true
	}
	c.proxy.Help()
	if c.remote == nil {
		return c.PE.AwaitNeeding(needs, timeout, ready)
	}
	start, limit := time.Now(), control.Deadline{PE: &c.PE.PE, Timeout: timeout}
	var lent time.Duration
	expired := func(waited time.Duration) bool { return limit.Passed(lent+waited, needs) }
	if c.remote.HelpUntil(expired, ready) {
		return true
	}
	// Having yielded for a while, it leaves a short supply of cores to those with work.
	lent = time.Since(start)
	return c.SpinThenSleep(shm.NoSpin, expired, ready)
}

// AwaitQueue waits until the packets before cursor in the ring to pe are complete.
func (c *CPU) AwaitQueue(pe int, cursor uint64) error {
	if !c.awaitProxy(pe, func() bool { return c.rings[pe].Done() >= cursor }) {
		return c.StalledOnQueue(pe)
	}
	return nil
}

// SubmitCopy queues a copy between memory that the engine reaches in the ring to a near PE, and returns the cursor past it.
func (c *CPU) SubmitCopy(pe int, dst, src []byte) (cursor uint64, err error) {
	return c.submitCopy(pe, shm.Address(dst), shm.Address(src), uint64(len(src)))
}

func (c *CPU) submitCopy(pe int, dst, src, length uint64) (cursor uint64, err error) {
	for at := uint64(0); at < length; at += abi.MaxCopyBytes {
		bytes := min(length-at, abi.MaxCopyBytes)
		packet := sdma.Packet{Op: sdma.Copy, Dst: dst + at, Src: src + at, Bytes: bytes}
		if cursor, err = c.submit(pe, sdma.Slot{packet}); err != nil {
			return 0, err
		}
		c.traffic[pe].packets.Add(1)
		c.traffic[pe].packetBytes.Add(bytes)
	}
	return cursor, nil
}

// SubmitStaged borrows a staging buffer as long as dst, has it packed, and queues its copy.
func (c *CPU) SubmitStaged(pe int, dst []byte, pack func(buffer []byte)) error {
	buffer := <-c.staging // every borrower returns it within a deadline
	defer func() { c.staging <- buffer }()
	if err := c.AwaitQueue(buffer.pe, buffer.cursor); err != nil {
		return err
	}
	pack(buffer.memory[:len(dst)])
	cursor, err := c.SubmitCopy(pe, dst, buffer.memory[:len(dst)])
	buffer.pe, buffer.cursor = pe, cursor
	return err
}

// Reaches says whether the engine can reach this local memory.
func (c *CPU) Reaches(memory []byte) bool {
	holds := func(region []byte) bool {
		offset := shm.Address(memory) - shm.Address(region)
		return offset < uint64(len(region)) && len(memory) <= len(region)-int(offset)
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return holds(c.Heaps[c.Me].Host) || slices.ContainsFunc(c.private, holds)
}
