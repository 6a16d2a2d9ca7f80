package oracle

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

// Poison is a byte that, repeated, is a NaN of BF16, of OCP's FP8 and of float32.
const Poison = 0xFF

// Mismatches counts what a check found wrong, and describes the first.
type Mismatches struct {
	Count int64
	First string

	mu sync.Mutex
}

// Addf counts a mismatch. Several goroutines may call it.
func (m *Mismatches) Addf(format string, args ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Count++; m.Count == 1 {
		m.First = fmt.Sprintf(format, args...)
	}
}

// WriteInputs fills in this PE's rows for a dispatch, and for opaque rows their scales.
func (o *Oracle) WriteInputs(ctx context.Context, rows, scales shmem.Buffer) error {
	return o.InChunks(ctx, o.Count, func(first, count int) error {
		codec, input := o.NewCodec(), make([]uint16, o.config.Hidden)
		var someRows, someScales []byte
		for i := range count {
			o.input(input, o.First+first+i)
			row, scale := shm.Bytes(input), []byte(nil)
			if o.config.Rows == dispatch.Opaque {
				row, scale = codec.Encode(input)
			}
			someRows, someScales = append(slices.Grow(someRows, (count-i)*len(row)), row...), append(someScales, scale...)
		}
		return cmp.Or(o.pe.Copy(peutil.Rows(rows, len(someRows)/count, first, count), shmem.HostBuffer(someRows)),
			o.pe.Copy(peutil.Rows(scales, len(someScales)/count, first, count), shmem.HostBuffer(someScales)))
	})
}

// EachOutput calls visit with chunks of a combine's output, which start at the token with the global index first.
func (o *Oracle) EachOutput(ctx context.Context, out shmem.Buffer, visit func(first int, rows []uint16)) error {
	return o.InChunks(ctx, o.Count, func(first, count int) error {
		rows, err := peutil.Download[uint16](o.pe, peutil.Rows(out, 2*o.config.Hidden, first, count))
		visit(o.First+first, rows)
		return err
	})
}

// rowsOf returns a block's rows in one of a batch's buffers.
func rowsOf(b dispatch.Batch, buffer shmem.Buffer, block Block) shmem.Buffer {
	return peutil.Rows(buffer, int(buffer.Len()/int64(b.Capacity)), block.FirstRow, len(block.Tokens))
}

// PoisonBatch overwrites the used rows of a batch and of more buffers like its own, so that a step which does nothing
// cannot pass with the last step's data.
func (o *Oracle) PoisonBatch(b dispatch.Batch, more ...shmem.Buffer) (err error) {
	if o.config.ColumnMajor {
		err, b.Scales = o.pe.Fill(b.Scales, Poison), shmem.Buffer{}
	}
	for _, buffer := range append(more, b.Rows, b.Scales, b.Weights, b.Sources) {
		for _, group := range o.groups {
			err = cmp.Or(err, o.pe.Fill(rowsOf(b, buffer, group), Poison))
		}
	}
	return err
}

// CheckBatch compares a received batch with what it must hold, bit for bit. Each wrong row counts once.
func (o *Oracle) CheckBatch(ctx context.Context, b dispatch.Batch, wrong *Mismatches) (err error) {
	idsPerRow := int(b.IDs.Len()/4) / b.Capacity
	ids := slices.Repeat([]int32{-1}, b.Capacity*idsPerRow)
	var counts, offsets []int32
	for _, group := range o.groups {
		if counts = append(counts, int32(len(group.Tokens))); o.config.Layout != dispatch.ByRank {
			offsets = append(offsets, int32(group.FirstRow))
		}
		for i, token := range group.Tokens {
			chosen, _ := o.routing.Token(int(token))
			if o.ByExpert {
				chosen = []int32{int32(group.Producer)}
			}
			copy(ids[(group.FirstRow+i)*idsPerRow:], chosen)
		}
	}
	if o.config.ColumnMajor {
		b.Scales, err = o.rowMajorScales(b)
	}
	return cmp.Or(err,
		o.checkWords("count", b.Counts, counts, 1, wrong),
		o.checkWords("offset", b.Offsets, offsets, 1, wrong),
		o.checkWords("id in row", b.IDs, ids, idsPerRow, wrong),
		o.EachReceived(ctx, func(block Block) error { return o.checkRows(b, block, wrong) }))
}

// rowMajorScales copies a batch's column-major scales to the host, with each row's together.
func (o *Oracle) rowMajorScales(b dispatch.Batch) (shmem.Buffer, error) {
	columns, err := peutil.Download[int32](o.pe, b.Scales)
	words := FormatOf(o.config.Rows).RowScaleBytes(o.config.Hidden) / 4
	rows := make([]int32, b.Capacity*words)
	for _, group := range o.groups {
		at := group.FirstRow
		if o.config.Layout == dispatch.Masked {
			at *= words // each expert has columns of its own
		}
		for i := range len(group.Tokens) * words {
			rows[group.FirstRow*words+i] = columns[at+i/words+i%words*b.ScaleColumnStride/4]
		}
	}
	return shmem.HostBuffer(rows), err
}

func (o *Oracle) checkWords(name string, b shmem.Buffer, want []int32, perRow int, wrong *Mismatches) error {
	got, err := peutil.Download[int32](o.pe, b)
	if len(got) != len(want) {
		wrong.Addf("%s: there are %d and should be %d", name, len(got), len(want))
	} else if at := firstDifference(got, want); at < len(want) {
		wrong.Addf("%s %d is %d and should be %d", name, at/perRow, got[at], want[at])
	}
	return err
}

func (o *Oracle) checkRows(b dispatch.Batch, block Block, wrong *Mismatches) (err error) {
	names := [...]string{"channels", "scales", "weights", "sources"}
	var got [len(names)][]byte
	for part, buffer := range [...]shmem.Buffer{b.Rows, b.Scales, b.Weights, b.Sources} {
		if got[part], err = peutil.Download[byte](o.pe, rowsOf(b, buffer, block)); err != nil {
			return err
		}
	}
	codec, input := o.NewCodec(), make([]uint16, o.config.Hidden)
	for i, token := range block.Tokens {
		var want [len(names)][]byte
		o.input(input, int(token))
		want[0], want[1] = codec.Encode(input)
		if _, weights := o.routing.Token(int(token)); !o.ByExpert {
			want[2] = shm.Bytes(weights)
		}
		if o.config.Sources {
			want[3] = shm.Bytes([]int32{token % int32(o.Count)}) // the tools ask for sources only with equal shares
		}
		for part, name := range names {
			if row := got[part][i*(len(got[part])/len(block.Tokens)):]; !bytes.HasPrefix(row, want[part]) {
				wrong.Addf("the %s in row %d differ from those of token %d at byte %d",
					name, block.FirstRow+i, token, firstDifference(row, want[part]))
				break
			}
		}
	}
	return nil
}

// firstDifference returns the length of the prefix that got and want share.
func firstDifference[T comparable](got, want []T) (at int) {
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	return at
}

// HostBytes estimates the host memory that one PE's oracle holds while it checks: a chunk for each goroutine, each
// row's token, the ids as they are and as they should be, and column-major scales likewise.
func HostBytes(c dispatch.Config, pes int) int64 {
	rows, perRow := int64(pes*c.MaxTokens), 8*c.TopK
	if _, experts := workload.Share(c.Experts, 0, pes); workload.Place(c, pes).ByExpert {
		rows, perRow = cmp.Or(int64(c.Capacity), rows*int64(experts)), 8
	}
	if c.ColumnMajor {
		perRow += 2 * FormatOf(c.Rows).RowScaleBytes(c.Hidden)
	}
	chunk := min(chunkBytes, 2*int64(c.Hidden)*rows)
	return int64(goroutines(pes))*chunk + 4*int64(c.MaxTokens*c.TopK) + rows*int64(perRow)
}
