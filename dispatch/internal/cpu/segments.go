package cpu

import (
	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
)

// A segment is the rows that go to one PE. One that goes as packets leaves in chunks, as they fill.

// packs asks the link whether a segment is long enough for packets to pay.
func (e *Executor) packs(pe, rows, rowBytes int) bool {
	return e.pe.Links[pe].PacksSegment(int64(rows) * int64(rowBytes))
}

// chunkRows keeps chunks as short as packets may be, so that the proxy reads them from the cache.
// The last chunk may be nearly twice as long, and must still fit a staging slot.
func (e *Executor) chunkRows(rowBytes int) int {
	return min(plan.RowsToReach(e.pe.Threshold, rowBytes), abi.StagingSlotBytes/2/rowBytes)
}

// chunks is how a segment is cut. The last chunk takes the remainder, so none is short.
type chunks struct{ total, each, count int }

func cutSegment(rows, each int) chunks { return chunks{rows, each, max(1, rows/each)} }

func (c chunks) bounds(chunk int) (first, rows int) {
	if first = chunk * c.each; chunk+1 == c.count {
		return first, c.total - first
	}
	return first, c.each
}
