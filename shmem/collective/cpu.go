package collective

import (
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// cpuRunner carries out calls on the CPU, as one workgroup of the kernels would. Each file cpu_NAME.go follows
// src/NAME.h, which explains its protocol. This one follows src/collective.cpp and src/outcome.h.
type cpuRunner struct {
	*Communicator
	cpu     *endpoint.CPU
	heaps   [][]byte // by rank; nil for a remote member
	abortAt int64    // the abort word's offset in each heap

	epoch, step uint64 // these count calls, and the waits within them

	// These belong to the current call. The slices are indexed by rank.
	headers []header
	rows    [][]byte
	fault   abi.Status
	reducer reducer

	channels []channelState

	// These are an elastic team's abi.ElasticState.
	view    abi.View
	skipped abi.PESet
	aborted uint64
}

func newCPURunner(c *Communicator) *cpuRunner {
	r := &cpuRunner{
		Communicator: c, cpu: endpoint.Of(c.pe).(*endpoint.CPU),
		abortAt: c.mail + int64(unsafe.Offsetof(abi.CollectiveMail{}.Abort)),
		headers: make([]header, c.Size()), rows: make([][]byte, c.Size()), channels: make([]channelState, 2*c.Size()),
	}
	if c.multinode() {
		r.abortAt = c.mail + int64(unsafe.Offsetof(abi.PutsMail{}.Abort))
	}
	for rank := range c.Size() {
		r.heaps = append(r.heaps, c.info.Heaps[c.config.Team.PE(rank)].Host)
	}
	return r
}

func (r *cpuRunner) run(_ shmem.Stream, call *call) (abi.Status, error) {
	r.epoch, r.fault = r.epoch+1, abi.Status{}
	dst, src := shmem.View[byte](call.dst), shmem.View[byte](call.src)
	switch {
	case r.config.Elastic:
		r.runElastic(call, dst, src)
	case r.multinode():
		r.runPuts(call, dst, src)
	case call.algorithm == flat:
		r.runFlat(call, dst, src)
	case call.algorithm == direct:
		r.runDirect(call, dst, src)
	case call.algorithm == packets:
		r.runPackets(call, dst, src)
	default:
		r.runStaged(call, dst, src)
	}
	if r.fault.Fault != 0 {
		fillFailed(call.output(r.rank))
	}
	return r.fault, nil
}

func fillFailed(b shmem.Buffer) {
	output := shmem.View[byte](b)
	for i := range output {
		output[i] = abi.FailedByte
	}
}

func (r *cpuRunner) reset() error {
	r.epoch, r.step, r.view, r.aborted = 0, 0, abi.View{}, 0
	clear(r.channels)
	return nil
}

func (*cpuRunner) reported() (abi.Status, bool) { return abi.Status{}, false }

func (r *cpuRunner) queueReaches(b shmem.Buffer) bool { return r.cpu.Reaches(shmem.View[byte](b)) }

// streams says whether the members' buffers together are too long for the output to stay in the cache.
func (r *cpuRunner) streams(call *call) bool {
	return shm.OutgrowsCache((call.dst.Len() + call.src.Len()) * int64(r.nearRanks))
}

func (r *cpuRunner) storer(call *call) func(dst, src []byte) {
	if r.streams(call) {
		return cpu.Stream
	}
	return cpu.Copy
}
