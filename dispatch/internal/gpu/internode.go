package gpu

import (
	"errors"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// Internode is the Executor for a job of several machines. It launches the kernels of
// kernels/src/internode.cpp, one for each step, and shares the prologue, epilogue and control.
type Internode struct {
	*Executor
	internode abi.Internode

	route, pack, post, count, place, keepRelays hip.Call[abi.InternodeDispatchArgs]
	internodeCombines
}

const usesTiles, noTiles = true, false

// NewInternode takes the kernels from module.
func NewInternode(base *Executor, module *hip.Module, internode abi.Internode) (_ *Internode, err error) {
	kernel := func(name string, tiled bool) hip.Kernel {
		k, missing := module.Kernel("internode_"+name, base.threads(), plan.OnlyIf(tiled, int(base.geometry.SharedBytes)))
		err = errors.Join(err, missing)
		return k
	}
	dispatch := hip.NewCall[abi.InternodeDispatchArgs]
	e := &Internode{
		Executor: base, internode: internode,
		route: dispatch(kernel("route", noTiles)), pack: dispatch(kernel("pack", usesTiles)), post: dispatch(kernel("post", noTiles)),
		count: dispatch(kernel("count", noTiles)), place: dispatch(kernel("place", usesTiles)), keepRelays: dispatch(kernel("keep_relays", noTiles)),
		internodeCombines: newInternodeCombines(kernel),
	}
	return e, err
}

// steps launches kernels with the same arguments, until one fails.
type steps[Args any] struct {
	stream  shmem.Stream
	threads int
	args    Args
	err     error
}

func (s *steps[Args]) launch(kernel *hip.Call[Args], workgroups int) {
	if s.err == nil {
		*kernel.Args = s.args
		s.err = kernel.LaunchEarly(s.stream, workgroups, s.threads)
	}
}

// Dispatch implements plan.Executor. The launch that places may wait for pieces, so it has no more workgroups
// than may wait.
func (e *Internode) Dispatch(stream shmem.Stream, call plan.Dispatch, phases uint32) error {
	workgroups := e.workgroups.waiting()
	args := abi.InternodeDispatchArgs{Call: *e.setDispatchArgs(&call, phases, workgroups), Internode: e.internode}
	s := steps[abi.InternodeDispatchArgs]{stream: stream, threads: e.threads(), args: args}
	if phases&abi.PhaseSend != 0 {
		s.launch(&e.route, workgroups)
		s.launch(&e.pack, workgroups)
		s.launch(&e.post, 1)
	}
	if phases&abi.PhaseReceive != 0 {
		s.launch(&e.count, 1)
		s.launch(&e.place, workgroups)
		if e.SumsFirst() {
			s.launch(&e.keepRelays, workgroups)
		}
	}
	return s.err
}
