package gpu

import (
	"errors"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/shmem"
)

// elasticKernels are those of kernels/src/elastic.cpp. They do all of an elastic exchange's waiting within a machine.
type elasticKernels struct {
	prologue, copyMask hip.Call[abi.PrologueArgs]
	awaitRows          hip.Call[abi.DispatchArgs]
	awaitResults       hip.Call[abi.CombineArgs]
}

// UseElastic gives an elastic exchange's executor its kernels.
func (e *Executor) UseElastic(module *hip.Module) (err error) {
	kernel := func(name string) hip.Kernel {
		k, missing := module.Kernel("elastic_"+name, e.threads(), 0)
		err = errors.Join(err, missing)
		return k
	}
	e.elastic = elasticKernels{
		hip.NewCall[abi.PrologueArgs](kernel("prologue")), hip.NewCall[abi.PrologueArgs](kernel("copy_mask")),
		hip.NewCall[abi.DispatchArgs](kernel("await_rows")), hip.NewCall[abi.CombineArgs](kernel("await_results")),
	}
	*e.elastic.awaitRows.Args = *e.dispatch.Args
	return err
}

// CopyMask implements plan.Executor.
func (e *Executor) CopyMask(stream shmem.Stream, masked shmem.Buffer) error {
	args := e.elastic.copyMask.Args
	*args = *e.prologue.Args
	args.Table = address(masked)
	return e.elastic.copyMask.Launch(stream, 1)
}

// elasticPrologue routes a small batch in the launch that waits, and leaves a larger one to the usual kernel.
func (e *Executor) elasticPrologue(stream shmem.Stream, shape plan.BatchShape) (routed bool, err error) {
	const choicesPerThread = 4
	args := e.elastic.prologue.Args
	*args = *e.prologue.Args
	if routed = shape.Tokens*shape.Choices <= choicesPerThread*e.threads(); !routed {
		args.Tokens = 0
	}
	return routed, e.elastic.prologue.LaunchEarly(stream, 1, e.threadsForItems(int(args.Tokens*args.Choices)))
}

// threadsForItems gives each item a thread, as far as a workgroup has any.
func (e *Executor) threadsForItems(items int) int {
	return e.threadsFor(plan.CeilDiv(items, int(e.geometry.WaveSize)))
}

func (e *Executor) elasticDispatch(stream shmem.Stream, call *plan.Dispatch, phases uint32) (err error) {
	workgroups := e.waitingDispatchers()
	if phases&abi.PhaseSend != 0 {
		// The workgroups of a large batch by expert wait for each other, so they cannot be more.
		if e.waitsApart(e.sentBytes) && (!e.ByExpert || e.isSmall(call.Tokens)) {
			workgroups = e.workgroups.working()
		}
		err = e.launchDispatch(stream, call, abi.PhaseSend, workgroups)
	}
	if err != nil || phases&abi.PhaseReceive == 0 {
		return err
	}
	if err := e.elastic.awaitRows.LaunchEarly(stream, 1, e.threadsFor(1)); err != nil {
		return err
	}
	if e.waitsApart(e.sentBytes) {
		workgroups = e.workgroups.working()
	}
	receive := plan.Dispatch{BatchShape: plan.BatchShape{Choices: e.TopK}, Totals: call.Totals}
	return e.launchDispatch(stream, &receive, abi.PhaseReceive, workgroups)
}

func (e *Executor) elasticCombine(stream shmem.Stream, call *plan.Combine, phases uint32) (err error) {
	if phases&abi.PhaseSend != 0 {
		err = e.launchCombine(stream, call, abi.PhaseSend, e.workgroups.working())
	}
	if err != nil || phases&abi.PhaseReceive == 0 {
		return err
	}
	*e.elastic.awaitResults.Args = *e.setCombineArgs(call, abi.PhaseAwait, 1)
	if err := e.elastic.awaitResults.LaunchEarly(stream, 1, e.threadsForItems(call.Tokens)); err != nil {
		return err
	}
	return e.launchCombine(stream, call, abi.PhaseReceive, e.workgroups.working())
}
