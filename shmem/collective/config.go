package collective

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

// Config describes a communicator. A zero field takes the value of the environment variable
// beside it, or else the default. All but Team must be the same on every PE.
//
// A threshold is compared with a call's longer buffer.
type Config struct {
	// Team is all PEs by default. PEs may name different teams, as long as a team's members all name it.
	Team shmem.Team
	// FlatBytes (MOESHMEM_FLAT_SIZE) is the longest call in which every member reads all the
	// others' input: 128 KiB on a GPU and 16 KiB on the CPU by default, and 16 MiB at most.
	FlatBytes int64
	// AllGatherSDMABytes (MOESHMEM_ALLGATHER_SDMA_SIZE) is the shortest all-gather that may become packets: 512 KiB by default.
	// From there on each link decides, by the length of a member's share and [shmem.Config.SDMA].
	AllGatherSDMABytes int64
	// AllToAllSDMABytes (MOESHMEM_ALLTOALL_SDMA_SIZE) is the same for an all-to-all: 32 MiB by default.
	AllToAllSDMABytes int64
	// LowPrecision (MOESHMEM_LOW_PRECISION) sends long calls' floating-point elements as FP8.
	LowPrecision bool
	// LowPrecisionBytes (MOESHMEM_LOW_PRECISION_SIZE) is the shortest such call: 16 MiB by default.
	LowPrecisionBytes int64
	// ScratchBytes (MOESHMEM_SCRATCH_SIZE) is how much of the heap stages buffers from outside it, and all data that
	// crosses machines: by default 16 MiB, or 256 KiB for each PE if that is more.
	ScratchBytes int64
	// Workgroups (MOESHMEM_COLLECTIVE_WORKGROUPS) is the most in a kernel: 32 by default, or as many as fit.
	Workgroups int
	// Elastic has calls go on without the members that are excluded, and exclude one that misses the timeout. A reduction
	// then lacks their terms, and their chunks of any other output are zeros. [Communicator.Absent] names them.
	Elastic bool
}

const (
	defaultWorkgroups = 32
	maxFlatBytes      = 16 << 20
	maxScratchBytes   = 1 << 30
)

// resolved fills in all but Team and Workgroups' default, which depend on other PEs.
func (c Config) resolved(onGPU bool, pes int) (_ Config, err error) {
	flatBytes := int64(16 << 10)
	if onGPU {
		flatBytes = 128 << 10
	}
	setting := func(value int64, field, variable string, fallback, most int64) int64 {
		var failure error
		if text := strings.TrimSpace(os.Getenv(variable)); value == 0 && text != "" {
			value, failure = size.Parse(text)
		}
		if value < 0 || value > most {
			failure = fmt.Errorf("%d is out of range: use 1 to %d", value, most)
		}
		if failure != nil && err == nil {
			err = fmt.Errorf("collective: Config.%s (%s): %w", field, variable, failure)
		}
		return cmp.Or(value, fallback)
	}
	c.FlatBytes = setting(c.FlatBytes, "FlatBytes", "MOESHMEM_FLAT_SIZE", flatBytes, maxFlatBytes)
	c.AllGatherSDMABytes = setting(c.AllGatherSDMABytes, "AllGatherSDMABytes", "MOESHMEM_ALLGATHER_SDMA_SIZE", 512<<10, math.MaxInt64)
	c.AllToAllSDMABytes = setting(c.AllToAllSDMABytes, "AllToAllSDMABytes", "MOESHMEM_ALLTOALL_SDMA_SIZE", 32<<20, math.MaxInt64)
	c.LowPrecisionBytes = setting(c.LowPrecisionBytes, "LowPrecisionBytes", "MOESHMEM_LOW_PRECISION_SIZE", 16<<20, math.MaxInt64)
	c.ScratchBytes = setting(c.ScratchBytes, "ScratchBytes", "MOESHMEM_SCRATCH_SIZE", max(16<<20, int64(pes)<<18), maxScratchBytes)
	c.Workgroups = int(setting(int64(c.Workgroups), "Workgroups", "MOESHMEM_COLLECTIVE_WORKGROUPS", 0, abi.MaxCollectiveWorkgroups))
	if text := strings.TrimSpace(os.Getenv("MOESHMEM_LOW_PRECISION")); err == nil && !c.LowPrecision && text != "" {
		if c.LowPrecision, err = strconv.ParseBool(text); err != nil {
			err = fmt.Errorf("collective: MOESHMEM_LOW_PRECISION is %q: use 0 or 1", text)
		}
	}
	return c, err
}

// layout places a communicator's symmetric memory: its mailbox, the two buffers of flat calls, the transfers' mail, scratch
// and the transfers' inboxes. All before scratch starts as zeros.
type layout struct {
	flat, pairs, scratch, inboxes, total int64
	inboxBytes                           int64 // for each rank
	flatWords                            int64 // in each of the two buffers
	slotBytes                            int64
	headerBytes                          int64 // before each slot
}

// layOut returns a layout whose total is the same on every PE, whatever its team. It fails on all PEs or on none.
func (c *Communicator) layOut() (l layout, err error) {
	const line, putsSlots = 128, 4
	config, slots, pes := c.config, 2*int64(c.config.Workgroups), int64(0)
	for _, machine := range c.info.Machines {
		pes = max(pes, int64(machine.Count))
	}
	least := slots * pes * abi.StripeUnit
	if c.info.Multinode() || config.Elastic {
		least = max(least, putsSlots*int64(c.info.PEs)*(abi.MessageHeaderBytes+abi.StripeUnit))
	}
	if config.ScratchBytes < least {
		return l, fmt.Errorf("collective: Config.ScratchBytes (MOESHMEM_SCRATCH_SIZE) is %d: %d PEs of %d workgroups need at least %d",
			config.ScratchBytes, c.info.PEs, config.Workgroups, least)
	}
	// Each part of a flat call is padded to a tile.
	const widestTile = 64 * abi.FlatLaneBytes
	l.flatWords = size.RoundUp(config.FlatBytes+pes*widestTile, widestTile) / 4
	l.flat = size.RoundUp(int64(max(unsafe.Sizeof(abi.CollectiveMail{}), unsafe.Sizeof(abi.PutsMail{}))), line)
	if config.Elastic {
		l.flat, l.flatWords = size.RoundUp(int64(unsafe.Sizeof(abi.ElasticMail{})), line), 0
	}
	l.pairs = l.flat + 2*8*l.flatWords
	l.scratch = l.pairs + int64(c.info.PEs)*int64(unsafe.Sizeof(abi.PairMail{}))
	l.inboxes = l.scratch + size.RoundUp(config.ScratchBytes, line)
	// Many communicators never send, so the inboxes take little of a small heap.
	const leastInbox, heapShare = 2 * abi.StripeUnit, 32
	inboxes := max(min(config.ScratchBytes/2, c.info.Heaps[c.info.Me].Len/heapShare), int64(c.info.PEs)*leastInbox)
	l.total, l.inboxBytes = l.inboxes+inboxes, inboxes/int64(c.Size())/leastInbox*leastInbox
	if c.usesMessages() {
		slots, l.headerBytes = putsSlots, abi.MessageHeaderBytes
	}
	l.slotBytes = (config.ScratchBytes/slots/int64(c.Size()) - l.headerBytes) / abi.StripeUnit * abi.StripeUnit
	return l, nil
}

// capacity returns how many of a range's bytes a slot holds and, for FP8, where its scales start.
func (l layout) capacity(call *call) (bytes, scalesAt int64) {
	if call.algorithm != lowPrecision {
		return l.slotBytes, 0
	}
	elements := l.slotBytes / (abi.FP8Group + 4) * abi.FP8Group
	return elements * call.typ.bytes() / abi.StripeUnit * abi.StripeUnit, elements
}

// evenRounds is capacity for a multinode call. Its slots cross the network whole, so it makes the rounds equal, and
// leaves no gap between FP8 codes and their scales.
func (l layout) evenRounds(call *call) (bytes, scalesAt int64) {
	bytes, _ = l.capacity(call)
	if longest := call.staged.longest; call.kind != allToAllV && longest > 0 {
		bytes = size.RoundUp(ceilDiv(longest, ceilDiv(longest, bytes)), abi.StripeUnit)
	}
	if call.algorithm == lowPrecision {
		scalesAt = bytes / call.typ.bytes()
	}
	return bytes, scalesAt
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
