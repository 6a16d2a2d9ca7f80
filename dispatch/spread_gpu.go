package dispatch

import (
	"errors"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

// spreadGPULane launches the kernels in kernels/src/spread.cpp. Its passes are one machine's.
type spreadGPULane struct {
	*gpuLane
	spread                                             abi.Spread
	place, pack, post, locate, unpack                  hip.Call[abi.ParcelArgs]
	gather, sendReturns, presum, relay, await, sumCall hip.Call[abi.ReturnArgs]
}

// loadSpread is called with every PE between collectives, so loading holds nobody up.
func (ex *Exchange) loadSpread() error {
	if !ex.gpu.Reaches(ex.private) {
		return ex.refuse("the engine has no room for the exchange's memory, as it serves %d buffers: close other exchanges first", abi.MaxRegions)
	}
	image, err := kernels.SpreadObject(ex.gpu.Device.Arch)
	if err == nil {
		ex.module, err = ex.life.Load(image)
	}
	return err
}

func newSpreadGPULane(ex *Exchange, base *gpuLane, spread abi.Spread) (_ *spreadGPULane, err error) {
	kernel := func(name string, tiled bool) hip.Kernel {
		k, missing := ex.module.Kernel("spread_"+name, int(base.geometry.Threads), int(base.geometry.SharedBytes)*one(tiled))
		err = errors.Join(err, missing)
		return k
	}
	parcels := func(name string, tiled bool) hip.Call[abi.ParcelArgs] {
		return hip.NewCall[abi.ParcelArgs](kernel(name, tiled))
	}
	returns := func(name string, tiled bool) hip.Call[abi.ReturnArgs] {
		return hip.NewCall[abi.ReturnArgs](kernel(name, tiled))
	}
	l := &spreadGPULane{
		gpuLane: base, spread: spread,
		place: parcels("place", false), pack: parcels("pack", true), post: parcels("post", false),
		locate: parcels("locate", false), unpack: parcels("unpack", true),
		gather: returns("gather", false), sendReturns: returns("return", false), presum: returns("presum", true),
		relay: returns("relay", false), await: returns("await", false), sumCall: returns("sum", true),
	}
	return l, err
}

// steps launches kernels with the same arguments, until one fails.
type steps[Args any] struct {
	stream  shmem.Stream
	threads int
	args    Args
	err     error
}

func (s *steps[Args]) launch(call *hip.Call[Args], workgroups int) {
	if s.err == nil {
		*call.Args = s.args
		s.err = call.LaunchEarly(s.stream, workgroups, s.threads)
	}
}

func (l *spreadGPULane) dispatch(stream shmem.Stream, out outgoing, phases uint32) error {
	args := abi.ParcelArgs{Batch: *l.setDispatchArgs(&out, phases, l.workgroups()), Spread: l.spread}
	s := steps[abi.ParcelArgs]{stream: stream, threads: int(l.geometry.Threads), args: args}
	if phases&abi.PhaseSend != 0 {
		s.launch(&l.place, l.workgroups())
		s.launch(&l.pack, l.workgroups())
		s.launch(&l.post, 1)
	}
	if phases&abi.PhaseReceive != 0 {
		s.launch(&l.locate, 1)
		s.launch(&l.unpack, l.workgroups())
	}
	return s.err
}

func (l *spreadGPULane) combine(stream shmem.Stream, r returning, phases uint32) error {
	args := abi.ReturnArgs{Batch: *l.setCombineArgs(&r, phases, l.workgroups()), Spread: l.spread}
	s := steps[abi.ReturnArgs]{stream: stream, threads: int(l.geometry.Threads), args: args}
	if phases&abi.PhaseSend != 0 && l.sumsFirst() {
		s.launch(&l.sendReturns, 1)
		s.launch(&l.presum, l.workgroups())
		s.launch(&l.relay, 1)
	} else if phases&abi.PhaseSend != 0 {
		s.launch(&l.gather, l.workgroups())
		s.launch(&l.sendReturns, 1)
	}
	if phases != abi.PhaseSend {
		s.launch(&l.await, 1)
	}
	if phases&abi.PhaseReceive != 0 {
		s.launch(&l.sumCall, l.workgroups())
	}
	return s.err
}

func (l *spreadGPULane) pass(stream shmem.Stream, p pass) error {
	if p.op == abi.PassResume {
		// With no phase, this only waits for results that are still landing.
		if err := l.combine(stream, returning{}, 0); err != nil {
			return err
		}
	}
	return l.gpuLane.pass(stream, p)
}
