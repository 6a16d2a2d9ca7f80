package gpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// mostPasses bounds the passes of a summed combine. Each costs three launches, and
// only about one pass's work is left outside the network's time.
const mostPasses = 8

// internodeCombines are the kernels of a combine across machines, and of its handles.
type internodeCombines struct {
	gather, sendResults, sumForSources, await, reduce, sumWeights hip.Call[abi.InternodeCombineArgs]
	save, resume                                                  hip.Call[abi.InternodeControlArgs]
}

func newInternodeCombines(kernel func(name string, tiled bool) hip.Kernel) internodeCombines {
	combine, control := hip.NewCall[abi.InternodeCombineArgs], hip.NewCall[abi.InternodeControlArgs]
	return internodeCombines{
		gather: combine(kernel("gather", noTiles)), sendResults: combine(kernel("send_results", noTiles)),
		sumForSources: combine(kernel("sum_for_sources", usesTiles)), await: combine(kernel("await", noTiles)),
		reduce: combine(kernel("reduce", usesTiles)), sumWeights: combine(kernel("sum_weights", noTiles)),
		save: control(kernel("save", noTiles)), resume: control(kernel("resume", noTiles)),
	}
}

func (e *Internode) combineSteps(stream shmem.Stream, call *plan.Combine, phases uint32) steps[abi.InternodeCombineArgs] {
	args := abi.InternodeCombineArgs{
		Call: *e.setCombineArgs(call, phases, e.workgroups.waiting()), Internode: e.internode, Passes: 1, Weighted: plan.Bit(call.Weighted),
	}
	// The peers' batches are unknown, so this PE's own stands for them. PEs need not agree on their passes.
	if e.SumsFirst() {
		args.Passes = max(1, min(uint32(call.Tokens)/args.Call.Format.ChunkRows, mostPasses))
	}
	return steps[abi.InternodeCombineArgs]{stream: stream, threads: e.threads(), args: args}
}

// Combine implements plan.Executor.
func (e *Internode) Combine(stream shmem.Stream, call plan.Combine, phases uint32) error {
	s, workgroups := e.combineSteps(stream, &call, phases), e.workgroups.waiting()
	if phases&abi.PhaseSend != 0 && e.SumsFirst() {
		s.launch(&e.sendResults, 1)
		for s.args.Pass = range s.args.Passes {
			s.launch(&e.sumForSources, workgroups)
		}
	} else if phases&abi.PhaseSend != 0 {
		s.launch(&e.gather, workgroups)
		s.launch(&e.sendResults, 1)
	}
	if phases&abi.PhaseReceive != 0 {
		for s.args.Pass = range s.args.Passes {
			s.launch(&e.await, 1)
			s.launch(&e.reduce, workgroups)
		}
	}
	return s.err
}

// Epilogue implements plan.Executor. Weights that gateways have summed come back by the partial routes.
func (e *Internode) Epilogue(stream shmem.Stream, call plan.Epilogue) error {
	if call.Op != abi.SumWeights || !e.SumsFirst() {
		return e.Executor.Epilogue(stream, call)
	}
	s := e.combineSteps(stream, &plan.Combine{BatchShape: call.BatchShape}, abi.PhaseReceive)
	s.args.WeightSums = address(call.Weights)
	s.launch(&e.sumWeights, e.workgroupsForChoices(call.BatchShape))
	return s.err
}

// Control implements plan.Executor. A resume first waits for any results that are still landing.
func (e *Internode) Control(stream shmem.Stream, call plan.Control) error {
	if call.Op == abi.ControlResume {
		if err := e.launchOnHandle(stream, &e.resume, 1, call.BatchShape, call.Handle); err != nil {
			return err
		}
	}
	if err := e.Executor.Control(stream, call); err != nil || call.Op != abi.ControlSave {
		return err
	}
	return e.saveRelays(stream, call.BatchShape, call.Handle)
}

// Arrange implements plan.Executor.
func (e *Internode) Arrange(stream shmem.Stream, call plan.Arrange) error {
	if err := e.Executor.Arrange(stream, call); err != nil {
		return err
	}
	return e.saveRelays(stream, call.BatchShape, call.Handle)
}

func (e *Internode) saveRelays(stream shmem.Stream, shape plan.BatchShape, handle shmem.Buffer) error {
	if !e.SumsFirst() || handle.Len() == 0 {
		return nil
	}
	return e.launchOnHandle(stream, &e.save, min(e.workgroups.waiting(), int(e.internode.Machines)+1), shape, handle)
}

func (e *Internode) launchOnHandle(stream shmem.Stream, kernel *hip.Call[abi.InternodeControlArgs], workgroups int,
	shape plan.BatchShape, handle shmem.Buffer,
) error {
	partialRoutes, relays, _ := e.RelayParts(shape)
	args, start := kernel.Args, address(handle)
	*args = abi.InternodeControlArgs{
		Call: *e.control.Args, Internode: e.internode, SavedPartialRoutes: start + uint64(partialRoutes), SavedRelays: start + uint64(relays),
	}
	args.Call.Tokens, args.Call.Choices = uint32(shape.Tokens), uint32(shape.Choices)
	args.Call.Handle, args.Call.Fingerprint = start, e.fingerprint^uint64(shape.Word())
	return kernel.LaunchEarly(stream, workgroups, e.threads())
}
