package plan

import (
	"fmt"
	"hash/fnv"
	"sort"

	"github.com/moeshmem/moeshmem/shmem"
)

// Shapes share a slot buffer by buffer: rows lie where rows did, and results where results did. So the
// rules for when a buffer may be written again hold from one shape to the next.

// Reshape returns the plan of another shape in the same slots, or nil if it does not fit.
// The two specs differ only in their sizes and their format.
func (p *Plan) Reshape(spec Spec) *Plan {
	spec.Room = p.Room
	q := New(spec, p.Topology)
	if p.Flexible && q.LeastRoom() > p.Room {
		return nil
	}
	for i, bytes := range q.room {
		if bytes > p.room[i] {
			return nil
		}
	}
	// A source's late packets must not land on another's results, so its region of the inbox stays put.
	if !p.Multinode() {
		if q.InboxStride > p.InboxStride {
			return nil
		}
		q.InboxStride = p.InboxStride
	}
	// Two messages alternate, so the next must not reach into the one that is being read.
	q.room, q.Footprint, q.Internode.MessageBytes = p.room, p.Footprint, p.Internode.MessageBytes
	return q
}

// MostTokensOf returns the largest MaxTokens with which a shape fits, or 0.
func (p *Plan) MostTokensOf(spec Spec) int {
	return sort.Search(spec.MaxTokens, func(fewer int) bool {
		spec.MaxTokens = fewer + 1
		return p.Reshape(spec) == nil
	})
}

// ShapeTag tells PEs apart that use different shapes of a slot. It is 0 where a slot has only
// one. Otherwise it is even, as the lowest bit of a rendezvous tells a Resume from a Reopen.
func (p *Plan) ShapeTag() uint32 {
	if !p.Reshapes() {
		return 0
	}
	hash := fnv.New32a()
	_, _ = fmt.Fprint(hash, p.Hidden, p.Experts, p.Listed(), p.MaxTokens, p.InputBytes, p.ScaleBytes, p.Format, p.Alignment, p.ColumnMajor, p.Swizzled, p.Sources)
	return hash.Sum32()<<2 | 2
}

// RowsTag is abi.Shape.Tag. Only in a flexible slot may one shape's receive buffer lie over another's rows.
func (p *Plan) RowsTag() uint32 { return p.ShapeTag()*Bit(p.Flexible) | 1 }

// Opens says whether a Resume of the latest batch may do without its rendezvous. That is not so where
// results may still be crossing the network, or where PEs may differ on who took part.
func (p *Plan) Opens() bool { return p.External && !p.Multinode() && !p.Maskable }

// Arrange has the caller's arrays for a batch, any of which may be empty. dispatch.Arrangement describes them.
type Arrange struct {
	BatchShape
	Rows, Scales, IDs, Weights, Map, Totals, Handle, SavedIDs shmem.Buffer
	TokenIDs                                                  IDs
	ByExpert, ZeroPadding                                     bool
	Capacity, MapTokens, Alignment, RankStride                int
	// Word w of row r's scales is at r*RowWords + w*ColumnWords.
	RowWords, ColumnWords int
}
