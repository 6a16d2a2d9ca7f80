package dispatch

import (
	"cmp"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/size"
	"github.com/moeshmem/moeshmem/shmem"
)

// Arrangement has the caller's arrays for a batch in layout External. Any that is empty is left
// out. Without Rows only Totals and Routing are filled, which tells the caller how many rows it needs.
type Arrangement struct {
	// ByExpert gives a row to each token and local expert, grouped by expert. Otherwise each token has one, with no gaps.
	ByExpert bool
	// Alignment is the multiple at which each expert starts: 1 by default. ZeroPadding clears the rows between experts.
	Alignment   int
	ZeroPadding bool

	// Capacity is the rows in each of the next four arrays.
	Capacity int
	// Rows is aligned to 16 bytes.
	Rows shmem.Buffer
	// Scales has whole 32-bit words. If ColumnMajor, a column has Capacity of them, rounded up to 4.
	Scales      shmem.Buffer
	ColumnMajor bool
	// IDs is [Capacity][TopK] int64, and not for ByExpert: local experts, and -1 for others and in unused rows.
	IDs shmem.Buffer
	// Weights is [Capacity][TopK] float32, or by expert [Capacity]. There a repeated id has the sum of its weights.
	Weights shmem.Buffer

	// Map has 2+TopK int32 for each received token, and ByExpert needs it. They are source×RankStride
	// plus the token's index there, source×TopK plus its last choice that is local, and each choice's row or -1.
	Map        shmem.Buffer
	RankStride int
	// Totals is int32. It has the running total of tokens up to each PE, and then three arrays of the local experts:
	// the tokens of each, the end of those in a layout by expert, and that end rounded up to Alignment.
	Totals shmem.Buffer

	// Routing has RoutingBytes, aligned to 16, for what Arrange returns.
	Routing shmem.Buffer
	// TokenIDs are the dispatch's IDs. With them, a combine adds a token's results in the order of the
	// last choice that each PE holds, as DeepEP does. Without them, or where gateways sum first, it adds in PE order.
	TokenIDs     shmem.Buffer
	WideTokenIDs bool
	// SavedIDs gets a copy of them, as int64, with the routing.
	SavedIDs shmem.Buffer
}

// Arrange copies a received batch in layout External to the caller's arrays. It involves no
// other PE, and may be called several times before the lane's next dispatch or Resume.
// To combine the batch, Resume the routing that it returns. That costs least as the lane's next call, in this shape.
func (ex *Exchange) Arrange(stream shmem.Stream, batch Batch, a Arrangement) (Routing, error) {
	if err := ex.life.Enter(); err != nil {
		return Routing{}, err
	}
	defer ex.life.Leave()
	l, err := ex.laneOf(stream, &batch)
	if err != nil {
		return Routing{}, err
	}
	defer l.mu.Unlock()
	if l.rowsSent || batch.resumed || l.sender != l {
		return Routing{}, fmt.Errorf("%w: call Arrange on a dispatch's batch, after DispatchReceive", ErrOutOfOrder)
	}
	a.Alignment = cmp.Or(a.Alignment, 1)
	routing := Routing{Memory: a.Routing, Count: batch.shape.Tokens, ByMask: batch.byMask}
	if err := l.checkArrangement(&a, routing, batch.shape); err != nil {
		return Routing{}, err
	}
	call := plan.Arrange{
		BatchShape: batch.shape, Rows: a.Rows, Scales: a.Scales, IDs: a.IDs, Weights: a.Weights, Map: a.Map, Totals: a.Totals, Handle: a.Routing, SavedIDs: a.SavedIDs,
		TokenIDs: plan.IDs{Buffer: a.TokenIDs, Wide: a.WideTokenIDs}, ByExpert: a.ByExpert, ZeroPadding: a.ZeroPadding,
		Capacity: a.Capacity, MapTokens: ex.mapTokens(a.Map), Alignment: a.Alignment, RankStride: a.RankStride,
		RowWords: ex.plan.ScaleBytes / 4, ColumnWords: 1,
	}
	if a.ColumnMajor {
		call.RowWords, call.ColumnWords = 1, size.RoundUp(a.Capacity, 4)
	}
	if err := ex.note(l.executor.Arrange(stream, call)); err != nil {
		return routing, err
	}
	if a.Routing.Len() != 0 && ex.gpu != nil && ex.plan.Opens() {
		routing.Serial = serials.Add(1)
		l.arranged = arrangedBatch{l, routing}
	}
	return routing, nil
}

// serials numbers the routings of all exchanges. The add orders nothing.
var serials atomic.Uint64

// arrangedBatch is a routing that Arrange has left in a GPU's slot, so that its Resume needs no kernel.
type arrangedBatch struct {
	lane    *lane
	routing Routing
}

func (a *arrangedBatch) is(r Routing) bool {
	return r.Serial == a.routing.Serial && sameStart(r.Memory, a.routing.Memory) && r.Count == a.routing.Count && r.ByMask == a.routing.ByMask && r.Tag == 0
}

func (ex *Exchange) mapTokens(rowMap shmem.Buffer) int {
	return int(min(rowMap.Len()/int64(4*(abi.MapHeader+ex.plan.TopK)), math.MaxInt32))
}

func (l *lane) checkArrangement(a *Arrangement, routing Routing, shape plan.BatchShape) error {
	const mostRows = 1 << 26
	ex, p, idBytes := l.exchange, l.exchange.plan, bytesOfID(a.WideTokenIDs)
	_, local := p.LocalExperts(ex.info.Me)
	switch {
	case !p.External:
		return ex.refuse("Arrange is not for layout %s: use layout %s", p.Name, External)
	case a.Capacity < 0 || a.Capacity > mostRows:
		return ex.refuse("Arrangement.Capacity is %d: use 0 to %d", a.Capacity, mostRows)
	case a.Alignment < 1 || a.Alignment > maxAlignment:
		return ex.refuse("Arrangement.Alignment is %d: use 1 to %d", a.Alignment, maxAlignment)
	case a.RankStride < 0 || a.RankStride > maxTokens:
		return ex.refuse("Arrangement.RankStride is %d: use 0 to %d", a.RankStride, maxTokens)
	case a.ByExpert && (a.IDs.Len() != 0 || a.Rows.Len() != 0 && a.Map.Len() == 0):
		return ex.refuse("Arrangement.ByExpert is set: give Arrangement.Map, and leave Arrangement.IDs out")
	case local > abi.MaxArrangedExperts && (a.ByExpert || a.Totals.Len() != 0):
		return ex.refuse("there are %d local experts: use up to %d, or leave Arrangement.ByExpert and Arrangement.Totals out", local, abi.MaxArrangedExperts)
	case a.SavedIDs.Len() != 0 && (a.Routing.Len() == 0 || a.TokenIDs.Len() == 0):
		return ex.refuse("Arrangement.SavedIDs is set: give Arrangement.Routing and Arrangement.TokenIDs too")
	case a.ZeroPadding && !a.ByExpert:
		return ex.refuse("Arrangement.ZeroPadding is set, but only experts are padded: set Arrangement.ByExpert too")
	case a.Routing.Len() != 0:
		if err := l.checkRouting(routing, shape); err != nil {
			return err
		}
	}
	scaleRows := size.RoundUp(a.Capacity, 1+plan.OnlyIf(a.ColumnMajor, 3))
	for _, array := range []struct {
		name           string
		buffer         shmem.Buffer
		rows, rowBytes int
		alignment      uint64
	}{
		{"Arrangement.Rows", a.Rows, a.Capacity, p.RowBytes, 16},
		{"Arrangement.Scales", a.Scales, scaleRows, p.ScaleBytes, 4},
		{"Arrangement.IDs", a.IDs, a.Capacity, 8 * p.TopK, 8},
		{"Arrangement.Weights", a.Weights, a.Capacity, 4 * max(1, plan.OnlyIf(!a.ByExpert, p.TopK)), 4},
		{"Arrangement.Map", a.Map, 1, 4, 4},
		{"Arrangement.Totals", a.Totals, 1, 4 * (p.PEs + 3*local), 4},
		{"Arrangement.SavedIDs", a.SavedIDs, shape.Tokens, 8 * p.TopK, 8},
		{"Arrangement.TokenIDs", a.TokenIDs, shape.Tokens, idBytes * p.TopK, uint64(idBytes)},
	} {
		if err := cmp.Or(ex.checkIfGiven(array.name, array.buffer, array.rows, array.rowBytes, array.alignment), l.checkWritten(array.name, array.buffer)); err != nil {
			return err
		}
	}
	return nil
}
