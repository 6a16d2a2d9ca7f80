package dispatch

import (
	"cmp"
	"fmt"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

// Tokens is one PE's input to a dispatch. The buffers are dense, and are read
// only by the send. With no tokens they may be empty.
type Tokens struct {
	Count int
	// Lane is the same on every PE.
	Lane int
	// Rows is [Count][Hidden] BF16, or [Count][RowBytes] bytes when opaque.
	Rows shmem.Buffer
	// Scales is [Count][ScaleBytes] bytes, for opaque rows.
	Scales shmem.Buffer
	// IDs is [Count][TopK] int32, or int64 if WideIDs. -1 is padding. A repeated
	// id shares one row, and both its weights count.
	IDs     shmem.Buffer
	WideIDs bool
	// Weights is [Count][TopK] float32.
	Weights shmem.Buffer
}

// Batch is what a PE receives. Its buffers belong to the lane and never move.
// Rows come by source PE, then by token; in ByExpert that holds within each expert.
//
// The caller writes Results and only reads the rest, until it starts the
// batch's combine or the lane's next dispatch. Results must then stay as they
// are until that next dispatch has been received.
type Batch struct {
	// Capacity is the number of rows in each buffer, used or not.
	Capacity int
	// Rows is [Capacity][RowStride] bytes. The stride is a multiple of 16.
	Rows      shmem.Buffer
	RowStride int
	// Scales is [Capacity][ScaleStride] bytes: float32 for FP8 rows.
	Scales      shmem.Buffer
	ScaleStride int
	// FP8 is the kind of E4M3 that FP8 rows are in, and empty for other rows.
	FP8 hip.FP8Format
	// IDs has global expert ids, as int32, and -1 in unused rows. In ByRank it is
	// [Capacity][TopK], with the token's experts on other PEs too. In ByExpert it is [Capacity].
	IDs shmem.Buffer
	// Weights is [Capacity][TopK] float32 in ByRank.
	Weights shmem.Buffer
	// Counts is int32: the rows from each PE in ByRank, of each local expert in ByExpert.
	Counts shmem.Buffer
	// Offsets is int32: each local expert's first row, in ByExpert.
	Offsets shmem.Buffer
	// Results is [Capacity][Hidden] BF16. Unused rows are never read.
	Results shmem.Buffer

	lane   *lane
	tokens int
	// sequence tells a lane's batches apart. It is 0 for one in a graph, which each replay renews.
	sequence uint64
}

// check refuses a buffer that the back end could not use whole.
func (ex *Exchange) check(name string, b shmem.Buffer, rows, rowBytes int, alignment uint64) error {
	needed := int64(rows) * int64(rowBytes)
	address := uint64(b.DevicePtr())
	if ex.gpu == nil {
		address = shm.Address(shmem.View[byte](b))
	}
	var problem string
	switch {
	case needed == 0:
		return nil
	case b.Len() < needed:
		problem = fmt.Sprintf("has %d bytes and needs %d, for %d tokens of %d", b.Len(), needed, rows, rowBytes)
	case address == 0 && ex.gpu != nil:
		problem = "is Go memory, which a GPU cannot use: Copy it to a buffer from PE.Alloc"
	case address == 0:
		problem = "is GPU memory, but the back end is the CPU: pass a shmem.HostBuffer"
	case address%alignment != 0:
		problem = fmt.Sprintf("starts at %#x: align it to %d bytes", address, alignment)
	default:
		return nil
	}
	return fmt.Errorf("dispatch: on PE %d, %s %s", ex.info.Me, name, problem)
}

func (ex *Exchange) checkTokens(t *Tokens) error {
	if t.Count < 0 || t.Count > ex.plan.MaxTokens {
		return &TokenCountError{PE: ex.info.Me, Tokens: t.Count, MaxTokens: ex.plan.MaxTokens}
	}
	idBytes := 4 << one(t.WideIDs)
	return cmp.Or(
		ex.check("Tokens.Rows", t.Rows, t.Count, ex.plan.inputBytes, 1<<one(ex.plan.Rows != Opaque)),
		ex.check("Tokens.Scales", t.Scales, t.Count, ex.plan.ScaleBytes, 1),
		ex.check("Tokens.IDs", t.IDs, t.Count, ex.plan.TopK*idBytes, uint64(idBytes)),
		ex.check("Tokens.Weights", t.Weights, t.Count, ex.plan.TopK*4, 4))
}

func (ex *Exchange) checkOutput(out shmem.Buffer, tokens int) error {
	alignment := uint64(2)
	if ex.gpu != nil {
		alignment = 16
	}
	return ex.check("the output", out, tokens, ex.plan.resultBytes, alignment)
}
