package dispatch

import (
	"errors"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

// internodeGPULane launches the kernels in kernels/src/internode.cpp. Its passes are one machine's.
type internodeGPULane struct {
	*gpuLane
	internode                                          abi.Internode
	place, pack, post, locate, unpack                  hip.Call[abi.InternodeDispatchArgs]
	gather, sendReturns, presum, relay, await, sumCall hip.Call[abi.InternodeCombineArgs]
}

// loadInternode is called with every PE between collectives, so loading holds nobody up.
func (ex *Exchange) loadInternode() error {
	if !ex.gpu.Reaches(ex.private) {
		return ex.refuse("the engine has no room for the exchange's memory, as it serves %d buffers: close other exchanges first", abi.MaxRegions)
	}
	image, err := kernels.InternodeObject(ex.gpu.Device.Arch)
	if err == nil {
		ex.module, err = ex.life.Load(image)
	}
	return err
}

func newInternodeGPULane(ex *Exchange, base *gpuLane, internode abi.Internode) (_ *internodeGPULane, err error) {
	kernel := func(name string, tiled bool) hip.Kernel {
		k, missing := ex.module.Kernel("internode_"+name, int(base.geometry.Threads), int(base.geometry.SharedBytes)*one(tiled))
		err = errors.Join(err, missing)
		return k
	}
	messages := func(name string, tiled bool) hip.Call[abi.InternodeDispatchArgs] {
		return hip.NewCall[abi.InternodeDispatchArgs](kernel(name, tiled))
	}
	returns := func(name string, tiled bool) hip.Call[abi.InternodeCombineArgs] {
		return hip.NewCall[abi.InternodeCombineArgs](kernel(name, tiled))
	}
	l := &internodeGPULane{
		gpuLane: base, internode: internode,
		place: messages("place", false), pack: messages("pack", true), post: messages("post", false),
		locate: messages("locate", false), unpack: messages("unpack", true),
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

func (l *internodeGPULane) dispatch(stream shmem.Stream, out outgoing, phases uint32) error {
	args := abi.InternodeDispatchArgs{Batch: *l.setDispatchArgs(&out, phases, l.workgroups()), Internode: l.internode}
	s := steps[abi.InternodeDispatchArgs]{stream: stream, threads: int(l.geometry.Threads), args: args}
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

func (l *internodeGPULane) combine(stream shmem.Stream, r returning, phases uint32) error {
	args := abi.InternodeCombineArgs{Batch: *l.setCombineArgs(&r, phases, l.workgroups()), Internode: l.internode}
	s := steps[abi.InternodeCombineArgs]{stream: stream, threads: int(l.geometry.Threads), args: args}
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

func (l *internodeGPULane) pass(stream shmem.Stream, p pass) error {
	if p.op == abi.PassResume {
		// With no phase, this only waits for results that are still landing.
		if err := l.combine(stream, returning{}, 0); err != nil {
			return err
		}
	}
	return l.gpuLane.pass(stream, p)
}
