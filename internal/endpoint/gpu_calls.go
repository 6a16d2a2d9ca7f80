package endpoint

import (
	"cmp"
	"time"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
)

// gpuQueue launches the kernels of kernels/src/host_ops.h on one stream.
type gpuQueue struct {
	gpu    *GPU
	stream hip.Stream
	// waits marks the PE's own queue. That uses the PE's current stream in place of stream, and waits for it
	// in any call that has a result or completes others.
	waits bool
}

func (q gpuQueue) inHeap(offset int64) uint64 { return q.gpu.Heaps[q.gpu.Me].Device + uint64(offset) }

func (q gpuQueue) launch(kernel *hip.Call[abi.HostArgs], workgroups int, call abi.HostCall) error {
	q.gpu.mu.Lock()
	defer q.gpu.mu.Unlock()
	if kernel.Args.Call = call; q.waits {
		q.stream = q.gpu.current
	}
	return kernel.Launch(q.stream, workgroups)
}

func (q gpuQueue) launchTransfer(op uint32, dst, src uint64, bytes int64, pe int) error {
	const bytesPerWorkgroup, mostWorkgroups = 256 << 10, 16
	return q.launch(&q.gpu.transfer, int(max(1, min(bytes/bytesPerWorkgroup, mostWorkgroups))),
		abi.HostCall{Op: op, Dst: dst, Src: src, Bytes: uint64(bytes), PE: uint32(pe)})
}

// finish runs a call of one wave and, if the queue waits, returns its result.
func (q gpuQueue) finish(call abi.HostCall) (uint64, error) {
	if !q.waits {
		return 0, q.launch(&q.gpu.word, 1, call)
	}
	q.gpu.waiting.Lock()
	defer q.gpu.waiting.Unlock()
	call.Fetches = 1
	if err := q.launch(&q.gpu.word, 1, call); err != nil {
		return 0, err
	}
	err := q.gpu.sync(q.gpu.current)
	if err != nil && q.reopenRings(abi.HostGet) == nil {
		_ = q.gpu.Device.Sync(q.gpu.current) // the next call gets any failure of the driver
	}
	return q.gpu.reports.page.result, err
}

// reopenRings has the rings take packets again after a kernel has given up on them. It runs only once the
// caller knows of the failure. Otherwise a signal queued behind a lost put would tell the peer that the data had come.
func (q gpuQueue) reopenRings(mode uint32) error {
	if !q.gpu.Process.UsesPackets {
		return nil
	}
	return q.launch(&q.gpu.word, 1, abi.HostCall{Op: abi.HostReopen, Mode: mode})
}

func (q gpuQueue) Put(offset int64, src Span, pe int) error {
	return q.launchTransfer(abi.HostPut, q.inHeap(offset), src.Device, src.Len, pe)
}

func (q gpuQueue) Get(dst Span, offset int64, pe int) error {
	return q.launchTransfer(abi.HostGet, dst.Device, q.inHeap(offset), dst.Len, pe)
}

func (q gpuQueue) Signal(s Signal, pe int) error {
	return q.launch(&q.gpu.word, 1, abi.HostCall{Op: abi.HostSignal, Mode: s.Op, Word: q.inHeap(s.Offset), Value: s.Value, PE: uint32(pe)})
}

func (q gpuQueue) Atomic(a Atomic, pe int) (uint64, error) {
	call := abi.HostCall{
		Op: abi.HostAtomic, Mode: a.Op, Word: q.inHeap(a.Offset), Bytes: uint64(a.Bytes), Value: a.Value, Expected: a.Expected, PE: uint32(pe),
	}
	if !a.Fetch {
		return 0, q.launch(&q.gpu.word, 1, call)
	}
	return q.finish(call)
}

// longestHold is how long a host wait holds the stream at a time. What it waits for may
// depend on a call of another goroutine, which needs that stream too.
const longestHold = time.Millisecond

func (q gpuQueue) WaitUntil(offset int64, comparison uint32, value uint64) (uint64, error) {
	call := abi.HostCall{Op: abi.HostWait, Mode: comparison, Word: q.inHeap(offset), Value: value}
	if !q.waits {
		return q.finish(call)
	}
	call.Op, call.Expected = abi.HostTimedWait, uint64(longestHold)
	var start time.Time // set after the first try, so that earlier work on the stream does not count
	limit := control.Deadline{PE: &q.gpu.PE.PE, Timeout: q.gpu.Timeout}
	for {
		seen, err := q.finish(call)
		switch {
		case err != nil || Compare(seen, comparison, value):
			return seen, err
		case start.IsZero():
			start = time.Now()
		case limit.Passed(time.Since(start), control.AnyPE):
			return seen, q.gpu.stalledOnWord(seen)
		}
	}
}

func (q gpuQueue) Complete(peers abi.PESet) error {
	_, err := q.finish(abi.HostCall{Op: abi.HostQuiet, Peers: peers})
	return err
}

func (q gpuQueue) Finish(t Transfer, started error) error {
	_, err := q.finish(abi.HostCall{Op: abi.HostFinish, Mode: t.Op, Src: t.Local.Device, Bytes: uint64(t.Local.Len), PE: uint32(t.PE)})
	return cmp.Or(started, err)
}

func (q gpuQueue) Barrier(team abi.Team) error {
	_, err := q.finish(abi.HostCall{Op: abi.HostBarrier, Team: team})
	return err
}
