package cpu

import (
	"sync/atomic"
	"unsafe"

	"github.com/moeshmem/moeshmem/dispatch/internal/plan"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/shmem"
)

// A tiled batch's rows stay in their sources' heaps. Each receiver pulls them in the order of its experts,
// so that the first row tiles are whole while the last have yet to cross.

func (e *Executor) rowTiles() *abi.RowTiles {
	return shm.At[abi.RowTiles](e.private[e.slot.Tiling.Tiles:])
}
func (e *Executor) pending() []uint32 { return e.privateWords(e.slot.Tiling.Pending, e.RowTiles()) }
func (e *Executor) done() []uint32    { return e.privateWords(e.slot.Tiling.Done, e.RowTiles()) }

func (e *Executor) privateLongs(array uint64) []uint64 {
	return shm.View[uint64](e.private[array:][:8*e.Capacity])
}

// offer leaves a token in this PE's own region of its receive buffer.
func (s *sender) offer(token int, row, scales []byte) {
	copy(s.rowsOn(s.me, s.region.Rows, s.RowBytes, token, 1), row)
	copy(s.rowsOn(s.me, s.region.Scales, s.ScaleBytes, token, 1), scales)
}

// listRows gives each used row its return address, and the first of each token's rows its origin.
func (e *Executor) listRows() error {
	if err := e.chooseReturnPaths(); err != nil {
		return err
	}
	origins, returns, pending := e.privateLongs(e.slot.Tiling.Origins), e.privateLongs(e.slot.Tiling.Returns), e.pending()
	clear(pending)
	for source := range e.PEs {
		starts, lengths := e.sourceRowsOf(source)
		index := 0
		for local, start := range starts {
			for row := int(start); row < int(start+lengths[local]); row++ {
				origins[row], returns[row] = abi.NoOrigin, shm.Address(e.returnRange(source, index, row, 1))
				pending[row/e.Alignment]++
				index++
			}
		}
		region := e.slot.Region(source)
		for buffered := range plan.OnlyIf(index > 0, int(e.flags[source]&abi.FlagRows)) {
			first, token := e.Capacity, e.ownWords(region.Tokens, buffered+1)[buffered]
			e.eachRowOf(source, buffered, func(row int) {
				first, e.ownWords(e.slot.RowTokens, row+1)[row] = min(first, row), token
			})
			origins[first] = uint64(makeRoute(source, buffered))<<32 | uint64(token)
		}
	}
	return nil
}

// eachRowOf visits this PE's rows for a token in a source's region.
func (e *Executor) eachRowOf(source, buffered int, visit func(row int)) {
	for _, route := range e.idsOn(e.me, e.slot.Region(source).IDs, buffered, 1) {
		if route != abi.NoRoute {
			visit(e.rowOf(source, route))
		}
	}
}

// OpenTiles implements plan.Executor.
func (e *Executor) OpenTiles(shmem.Stream) error {
	clear(e.done())
	atomic.StoreUint64(&e.rowTiles().Aborted, 0) // pairs with AwaitTile
	// Entering keeps the heaps mapped until the rows are in.
	if e.Overlaps() && e.pe.Enter() {
		e.pulling.Lock()
		go func() {
			defer e.pulling.Unlock()
			defer e.pe.Leave()
			e.pull()
		}()
	}
	return nil
}

// Overlap implements plan.Executor.
func (e *Executor) Overlap() plan.Overlap { return plan.Overlap{Signals: e.Overlaps() && e.Packets} }

// Settle implements plan.Executor.
func (e *Executor) Settle() error {
	e.pulling.Lock()
	defer e.pulling.Unlock()
	return nil
}

// SettleOn implements plan.Executor.
func (e *Executor) SettleOn(shmem.Stream) error { return e.Settle() }

// pull waits for nothing, as every source's flag has come.
func (e *Executor) pull() {
	share := e.Groups(e.me)
	origins, offsets, pending := e.privateLongs(e.slot.Tiling.Origins), e.ownWords(e.slot.Offsets, share), e.pending()
	for local, count := range e.ownWords(e.slot.Counts, share) {
		for _, origin := range origins[offsets[local]:][:count] {
			if origin == abi.NoOrigin {
				continue
			}
			source, buffered := splitRoute(uint32(origin >> 32))
			region, token := e.slot.Region(source), int(uint32(origin))
			e.eachRowOf(source, buffered, func(row int) {
				copy(e.rowsOn(e.me, e.slot.Rows, e.RowBytes, row, 1), e.rowsOn(source, region.Rows, e.RowBytes, token, 1))
				e.storeScales(row, e.rowsOn(source, region.Scales, e.ScaleBytes, token, 1))
				if atomic.AddUint32(&pending[row/e.Alignment], ^uint32(0)) == 0 { // pairs with AwaitTile
					e.pe.Wake(e.me)
				}
			})
		}
	}
}

// AwaitTile is the twin of await_row_tile, in moeshmem/row_tiles.h.
func (e *Executor) AwaitTile(tile int) bool {
	if tile < 0 || tile >= e.RowTiles() {
		return false
	}
	aborted, pending := &e.rowTiles().Aborted, &e.pending()[tile]
	// The loads pair with the store below, and with the add in pull.
	over := func() bool { return atomic.LoadUint64(aborted) != 0 || atomic.LoadUint32(pending) == 0 }
	if !e.pe.PE.AwaitNeeding(control.NoPE, plan.WaitLimit(e.pe.Timeout), over) {
		atomic.StoreUint64(aborted, uint64(1+tile))
	}
	return atomic.LoadUint64(aborted) == 0
}

// ReturnAddress is the twin of return_address.
func (e *Executor) ReturnAddress(row int) []uint16 {
	if row < 0 || row >= e.Capacity || e.ownWords(e.slot.RowExperts, row+1)[row] == noID {
		return nil
	}
	return unsafe.Slice(*shm.At[*uint16](e.private[int(e.slot.Tiling.Returns)+8*row:]), e.Hidden)
}

// SignalTile is the twin of signal_row_tile.
func (e *Executor) SignalTile(tile int, amount uint32) {
	if tile >= 0 && tile < e.RowTiles() {
		atomic.AddUint32(&e.done()[tile], amount) // pairs with awaitDone
		e.pe.Wake(e.me)
	}
}
