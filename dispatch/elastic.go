package dispatch

import (
	"cmp"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels"
	"github.com/moeshmem/moeshmem/shmem"
)

// Loss is a token whose output lacks the share of some experts.
type Loss struct {
	Token int
	// Choices has bit k set if the token's k-th choice is left out. Under Tokens.Mask, k is a PE.
	Choices uint32
}

// Losses returns the tokens that a lane of an elastic exchange has combined without some expert, since the last call.
// Their other terms keep their weights. If several combines lacked a token of the same index, it has the latest's choices.
//
// It waits for nothing, so it covers only the kernels that have finished. [shmem.PE.Masked] says who was lost.
func (ex *Exchange) Losses(lane int) ([]Loss, error) {
	if err := ex.life.Enter(); err != nil {
		return nil, err
	}
	defer ex.life.Leave()
	if err := ex.checkElastic(); err != nil {
		return nil, err
	}
	if lane < 0 || lane >= len(ex.lanes) {
		return nil, ex.refuse("Losses names lane %d: use 0 to %d", lane, len(ex.lanes)-1)
	}
	// The swaps pair with the stores in report_losses and reportLosses.
	var losses []Loss
	if record := ex.lossRecord(lane); atomic.SwapUint32(&record[0], 0) != 0 {
		for token := range record[1:] {
			switch word := &record[1+token]; {
			case atomic.LoadUint32(word) == 0:
			case token < ex.plan.MaxTokens:
				losses = append(losses, Loss{token, atomic.SwapUint32(word, 0)})
			default:
				atomic.StoreUint32(&record[0], 1) // it is left for a call on the shape that has so many tokens
			}
		}
	}
	return losses, nil
}

// CopyMask sets an int32 for each PE to 1 if the exchange goes on without it, and otherwise to 0. It follows the work
// on stream and can be captured, so it covers a step that is only queued. For a masked PE all the others are 1.
func (ex *Exchange) CopyMask(stream shmem.Stream, masked shmem.Buffer) error {
	if err := ex.life.Enter(); err != nil {
		return err
	}
	defer ex.life.Leave()
	if err := cmp.Or(ex.checkElastic(), ex.checkStream(stream), ex.check("the mask", masked, 1, 4*ex.info.PEs, 4)); err != nil {
		return err
	}
	l := ex.lanes[0]
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.executor.CopyMask(stream, masked)
}

func (ex *Exchange) checkElastic() error {
	return ex.refuseIf(!ex.plan.Elastic, "the exchange is not elastic, so it loses nothing: set Config.Elastic")
}

// lossRecordWords is the length of what abi.Slot.Losses describes.
func (ex *Exchange) lossRecordWords() int {
	if ex.plan.Flexible {
		return 1 + maxTokens // another shape may have more tokens
	}
	return 1 + ex.plan.MaxTokens
}

func (ex *Exchange) lossRecord(lane int) []uint32 {
	if !ex.plan.Elastic {
		return nil
	}
	return shm.View[uint32](ex.losses.Host)[lane*ex.lossRecordWords():][:ex.lossRecordWords()]
}

// prepareElastic allocates what only an elastic exchange has.
func (ex *Exchange) prepareElastic() (err error) {
	if !ex.plan.Elastic {
		return nil
	}
	if ex.losses, err = ex.life.OwnPinned(int64(4 * ex.plan.Lanes * ex.lossRecordWords())); err != nil || ex.gpu == nil {
		return err
	}
	image, err := kernels.ElasticObject(ex.gpu.Device.Arch)
	if err == nil {
		ex.elastic, err = ex.life.Load(image)
	}
	return err
}

// placeInHostMemory tells the kernels of a lane where they meet the host.
func (ex *Exchange) placeInHostMemory(slot *plan.Slot, lane int) {
	slot.Losses = ex.losses.Device + uint64(4*lane*ex.lossRecordWords())
	block := ex.gpu.Context.Abort - control.AbortOffset
	slot.JobExcluded, slot.Exclusions = block+control.ExcludedOffset, block+control.ExclusionsOffset(ex.info.Me)
}

// beginEmptyBatch gives a batch without tokens the prologue in which an elastic exchange waits.
func (l *lane) beginEmptyBatch(stream shmem.Stream) error {
	if !l.exchange.plan.Elastic {
		return nil
	}
	return l.exchange.note(l.executor.Prologue(stream, plan.Prologue{Op: abi.PrologueFilter, BatchShape: l.emptyShape()}))
}
