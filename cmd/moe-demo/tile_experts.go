package main

import (
	"context"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/shmem"
)

// This file has the experts of -overlap. They wait for a row tile, write its results to their return addresses, and
// signal it.

const (
	tileRows = 128
	// tileParts workgroups share a tile, and each signals it once. It is also in src/experts.cpp.
	tileParts = 16

	tileKernel, poisonKernel = "moe_demo_tile_experts", "moe_demo_poison_returns"
)

// tileArgs is TileArgs in src/experts.cpp.
type tileArgs struct {
	Experts           expertArgs
	Tiles, Times      hip.Ptr
	TileRows, Signals uint32
}

// useTileExperts sets runExperts and poisonReturns.
func (w *worker) useTileExperts() {
	w.signals = w.exchange.Overlap().Signals
	if w.program == nil {
		w.runExperts, w.poisonReturns = w.runTilesOnCPU, w.poisonReturnsOnCPU
		return
	}
	launch := func(kernel string) error {
		call, workgroups := hip.NewCall[tileArgs](w.program.Kernels[kernel]), w.tileWorkgroups()
		*call.Args = tileArgs{Experts: w.expertArgs(), Tiles: w.received.Tiles.DevicePtr(), Times: w.tileClock.DevicePtr(), TileRows: tileRows}
		if w.signals {
			call.Args.Signals = 1
		}
		return call.Launch(w.pe.Stream(), workgroups)
	}
	w.runExperts = func(context.Context) error { return launch(tileKernel) }
	w.poisonReturns = func() error { return launch(poisonKernel) }
}

// tileWorkgroups sizes the experts' kernel, which spins while it waits for rows. On a shared GPU each of its workgroups
// may take a multiprocessor of its own, so it leaves those that the other PEs' exchanges need. It has at least two,
// because in a recorded step one only watches.
func (w *worker) tileWorkgroups() int {
	sharers := endpoint.Of(w.pe).(*endpoint.GPU).Sharers
	units := w.pe.Device().Units/sharers - w.exchange.Overlap().Workgroups
	if sharers == 1 {
		units *= expertWorkgroupsPerUnit
	}
	return max(min(units, w.received.Capacity/tileRows*tileParts), 2)
}

// expectTiles tells the combine where the experts put their results, and how it learns that they are there.
func (w *worker) expectTiles() {
	if w.received.Scattered = true; w.signals {
		w.received.Done.Threshold = tileParts
	}
}

// usedTiles counts the tiles that have rows, which come first.
func (w *worker) usedTiles() (tiles int) {
	for ids := shmem.View[int32](w.received.IDs); tiles*tileRows < len(ids) && ids[tiles*tileRows] >= 0; {
		tiles++
	}
	return tiles
}

// runTilesOnCPU does what moe_demo_tile_experts does on a GPU, but a goroutine takes all the parts of a tile.
func (w *worker) runTilesOnCPU(ctx context.Context) error {
	in, tiles := &w.received, w.usedTiles()
	rows, scales, ids := shmem.View[byte](in.Rows), shmem.View[byte](in.Scales), shmem.View[int32](in.IDs)
	watch := w.newTileWatch(tiles)
	return w.oracle.InTurn(ctx, tiles, func(tile int) error {
		if watch.look(); !in.AwaitTile(tile) {
			return nil // the combine reports why
		}
		watch.begin(tile)
		codec, sum := w.oracle.NewCodec(), make([]float32, w.Model.Hidden)
		for row := tile * tileRows; row < (tile+1)*tileRows && ids[row] >= 0; row++ {
			watch.look()
			x := codec.Decode(rows[row*in.RowStride:], scales[row*in.ScaleStride:])
			w.result(in.ReturnAddress(row), sum, x, w.pe.Rank(), ids[row:row+1], nil, w.heldWeights)
		}
		if watch.end(tile); w.signals {
			in.SignalTile(tile, tileParts)
		}
		return nil
	})
}

func (w *worker) poisonReturnsOnCPU() error {
	for row, id := range shmem.View[int32](w.received.IDs) {
		if id >= 0 {
			if err := w.pe.Fill(shmem.HostBuffer(shm.Bytes(w.received.ReturnAddress(row))), oracle.Poison); err != nil {
				return err
			}
		}
	}
	return nil
}
