// Package oracle computes what a dispatch must deliver and what a combine must return, for moe-demo, bench and the
// soak to check against. It is written as plain loops, and must never call the library's own routing, quantising or
// summing, because a fault in those would then cancel out.
package oracle

import (
	"context"
	"runtime"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

// chunkBytes bounds the rows that one goroutine holds on the host.
const chunkBytes = 512 << 10

// Oracle knows one PE's part of one batch.
type Oracle struct {
	workload.Placement
	// This PE has Count of the batch's tokens, from the global index First on.
	First, Count int
	// Rows counts the rows that this PE receives, and RowsEnd is the index after the last of them.
	// Choices counts the top-k entries of all tokens that name one of its experts.
	Rows, RowsEnd, Choices int

	pe      *shmem.PE
	config  dispatch.Config
	routing workload.Routing
	input   func(row []uint16, token int)
	// groups has the received rows of each source PE or, by expert, of each local expert. chunks has the same rows
	// in smaller blocks.
	groups, chunks []Block
}

// Block is consecutive received rows whose results have one producer.
type Block struct {
	FirstRow, Producer int
	Tokens             []int32 // global indices
}

// New works out which rows a PE receives. The routing covers all tokens, which are dealt to the PEs in blocks.
// Input fills in a token's row, and is called from several goroutines.
func New(pe *shmem.PE, c dispatch.Config, routing workload.Routing, input func(row []uint16, token int)) *Oracle {
	me, pes := pe.Rank(), pe.Size()
	o := &Oracle{Placement: workload.Place(c, pes), pe: pe, config: c, routing: routing, input: input}
	o.First, o.Count = workload.Share(routing.Tokens, me, pes)
	firstExpert, experts := workload.Share(c.Experts, me, pes)
	if o.groups = make([]Block, pes); o.ByExpert {
		o.groups = make([]Block, experts)
	}
	for source := range pes {
		first, count := workload.Share(routing.Tokens, source, pes)
		for token := first; token < first+count; token++ {
			ids, _ := routing.Token(token)
			for _, id := range ids {
				if !o.LivesOn(id, me) {
					continue
				}
				o.Choices++
				index, producer := source, me
				if o.ByExpert {
					index, producer = int(id)-firstExpert, int(id)
				}
				if g := &o.groups[index]; len(g.Tokens) == 0 || g.Tokens[len(g.Tokens)-1] != int32(token) {
					g.Producer, g.Tokens = producer, append(g.Tokens, int32(token))
				}
			}
		}
	}
	// These two layouts reserve room for each group. The others leave only the gaps of their alignment.
	stride := map[dispatch.Layout]int{dispatch.ByRank: c.MaxTokens, dispatch.Masked: pes * c.MaxTokens}[c.Layout]
	for i := range o.groups {
		g := &o.groups[i]
		g.FirstRow = max(workload.Aligned(o.RowsEnd, c), i*stride)
		row := g.FirstRow
		for tokens := range slices.Chunk(g.Tokens, max(1, chunkBytes/(2*c.Hidden))) {
			o.chunks = append(o.chunks, Block{row, g.Producer, tokens})
			row += len(tokens)
			o.Rows, o.RowsEnd = o.Rows+len(tokens), row
		}
	}
	return o
}

// Sum returns what a combine gives a token, before the last rounding to BF16. Result returns the row that a producer
// writes for that token.
func (o *Oracle) Sum(sum []float32, token int, result func(producer int) []uint16) []float32 {
	terms := o.Terms(o.routing.Token(token))
	addTerms := func(to []float32, of shmem.Team) []float32 {
		clear(to)
		for _, term := range terms {
			if term.PE < of.Start || term.PE >= of.Start+of.Size {
				continue
			}
			for i, bits := range result(term.Producer) {
				to[i] += float32(term.Weight * FromBF16(bits)) // the conversion forbids fusing
			}
		}
		return to
	}
	if !o.config.SumOnMachine {
		return addTerms(sum, o.pe.World())
	}
	clear(sum)
	for _, machine := range o.pe.Machines() {
		for i, value := range addTerms(make([]float32, len(sum)), machine) {
			sum[i] += FromBF16(ToBF16(value))
		}
	}
	return sum
}

// NewCodec returns a codec for the exchange's rows on the PE's device.
func (o *Oracle) NewCodec() *Codec {
	return FormatOf(o.config.Rows).NewCodec(o.config.Hidden, o.pe.Device().FP8())
}

// goroutines returns twice a PE's share of the cores, because loads are uneven.
func goroutines(pes int) int {
	cores := runtime.GOMAXPROCS(0)
	return max(min(cores, 2*cores/pes), 1)
}

// InChunks cuts so many rows into chunks, and calls work for them on several goroutines.
func (o *Oracle) InChunks(ctx context.Context, rows int, work func(first, count int) error) error {
	return workload.InChunks(ctx, rows, chunkBytes/(2*o.config.Hidden), goroutines(o.pe.Size()), work)
}

// RowTiles returns the used row tiles of layout Tiled, in order.
func (o *Oracle) RowTiles() (tiles []Block) {
	for _, g := range o.groups {
		for tokens := range slices.Chunk(g.Tokens, o.config.Alignment) {
			tiles = append(tiles, Block{len(tiles) * o.config.Alignment, g.Producer, tokens})
		}
	}
	return tiles
}

// InTurn calls work for each of so many things, on several goroutines that take them in order.
func (o *Oracle) InTurn(ctx context.Context, things int, work func(i int) error) error {
	return workload.InChunks(ctx, things, 1, goroutines(o.pe.Size()), func(i, _ int) error { return work(i) })
}

// EachReceived is InChunks for the rows that the PE receives. It skips unused rows, whose pages would become resident.
func (o *Oracle) EachReceived(ctx context.Context, work func(Block) error) error {
	return o.InTurn(ctx, len(o.chunks), func(i int) error { return work(o.chunks[i]) })
}
