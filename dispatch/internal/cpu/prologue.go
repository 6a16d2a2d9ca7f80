package cpu

import (
	"slices"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

// Prologue turns a placement, a mask or a handle into plain ids, and drops those of excluded PEs.
func (e *Executor) Prologue(_ shmem.Stream, call plan.Prologue) error {
	if e.Elastic {
		if err := e.beginElasticBatch(); err != nil {
			return err
		}
	}
	kind, experts := uint32(abi.FaultBadID), e.Experts
	if call.Op == abi.ProloguePlace {
		kind, experts = abi.FaultLogicalID, call.Logical
	}
	for index := range plan.OnlyIf(call.IDs.Buffer.Len() != 0, call.Tokens*e.TopK) {
		if id := idAt(&call.IDs, index); id < -1 || id >= int64(experts) {
			return e.tokenFault(kind, index/e.TopK, id, experts)
		}
	}
	if call.Op == abi.PrologueRepeat && !e.isHandle(call.Table, call.BatchShape) {
		return fault(abi.FaultHandle, e.me, 0)
	}
	routed := shm.View[int32](e.private[e.slot.RoutedIDs:][:4*call.Tokens*call.Choices])
	lastDropped := -1
	for index := range routed {
		id, err := e.routedID(&call, index)
		if err != nil {
			return err
		}
		if e.Elastic {
			e.privateWords(e.slot.Chosen, index+1)[index] = uint32(id)
		}
		if token := index / call.Choices; e.isLost(id) {
			// An elastic exchange counts its losses in the combine.
			if id = -1; token != lastDropped && !e.Elastic {
				e.state.Dropped++
			}
			lastDropped = token
		}
		routed[index] = int32(id)
	}
	return nil
}

// routedID returns one choice's expert, or -1. By rank, any expert of a PE takes a token there.
func (e *Executor) routedID(call *plan.Prologue, index int) (id int, err error) {
	switch call.Op {
	case abi.PrologueFilter:
		return int(idAt(&call.IDs, index)), nil
	case abi.ProloguePlace:
		if logical := idAt(&call.IDs, index); logical >= 0 {
			if id = e.replicaFor(call, index/e.TopK, int(logical)); id < 0 || id >= e.Experts {
				err = e.tokenFault(abi.FaultNoReplica, index/e.TopK, logical, 0)
			}
			return id, err
		}
	case abi.PrologueMask:
		if shmem.View[byte](call.Table)[index] != 0 {
			id, _ = e.LocalExperts(index % e.PEs)
			return id, nil
		}
	case abi.PrologueRepeat:
		// An elastic batch's routes leave out what it lacked, which this one must report too.
		if e.Elastic {
			return int(shmem.View[int32](call.Table)[int(abi.HandleHeader+e.slot.Chosen-e.slot.Batch)/4+index]), nil
		}
		routes, _, _ := e.HandleParts(call.BatchShape)
		if route := shmem.View[uint32](call.Table)[int(routes)/4+index]; route != abi.NoRoute {
			if id, _ = splitRoute(route); !e.ByExpert {
				id, _ = e.LocalExperts(id)
			}
			return id, nil
		}
	}
	return -1, nil
}

// isLost says whether an expert lives on an excluded PE.
func (e *Executor) isLost(expert int) bool {
	return expert >= 0 && expert < e.Experts && !e.isLive(int(e.owners[expert]))
}

// replicaFor has tokens take an expert's replicas in turn, with each PE starting at another. It passes over lost ones.
func (e *Executor) replicaFor(call *plan.Prologue, token, logical int) int {
	replicas := shmem.View[int32](call.Table)[logical*call.Width:][:call.Width]
	if end := slices.Index(replicas, -1); end == 0 {
		return -1
	} else if end > 0 {
		replicas = replicas[:end]
	}
	turn := token + e.me
	for last := turn + len(replicas) - 1; turn < last && e.isLost(int(replicas[turn%len(replicas)])); {
		turn++
	}
	return int(replicas[turn%len(replicas)])
}
