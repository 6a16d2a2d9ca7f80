package main

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/workload"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// expectation is a plain account of what one PE must receive and sum.
type expectation struct {
	fnuz     bool
	config   dispatch.Config
	routing  workload.Routing
	rank     int
	owners   []int // by expert
	arrivals []arrival
	// Every row is a stretch of this pool, so gigabytes of them cost only a copy.
	pool []uint16
}

// arrival is a used row. maker is its expert, or by rank the PE.
type arrival struct{ row, token, maker int }

const (
	poolStarts = 1<<18 - 5
	// inputMaker names a token's own row.
	inputMaker = -1
	// rowsPerCopy bounds the host memory that checking takes.
	rowsPerCopy = 1024
)

func expect(c dispatch.Config, routing workload.Routing, me, pes int, seed uint64) *expectation {
	e := &expectation{config: c, routing: routing, rank: me, pool: workload.Rows(seed, 0, poolStarts/c.Hidden+2, c.Hidden)}
	for pe := range pes {
		_, count := c.LocalExperts(pe, pes)
		e.owners = append(e.owners, slices.Repeat([]int{pe}, count)...)
	}
	for token := range routing.Tokens {
		makers, _ := e.terms(token)
		for _, maker := range slices.Compact(slices.Sorted(slices.Values(makers))) {
			if e.ownerOf(maker) == me {
				e.arrivals = append(e.arrivals, arrival{token: token, maker: maker})
			}
		}
	}
	slices.SortStableFunc(e.arrivals, func(a, b arrival) int { return a.maker - b.maker })
	row := 0
	for i := range e.arrivals {
		if c.Layout != dispatch.ByExpert {
			row = max(row, e.arrivals[i].token/c.MaxTokens*c.MaxTokens)
		}
		e.arrivals[i].row = row
		row++
	}
	return e
}

// terms returns who makes a token's results, and their weights, in the order of the sum.
func (e *expectation) terms(token int) (makers []int, weights []float32) {
	ids, all := e.routing.Token(token)
	for k, id := range ids {
		if id >= 0 && e.config.Layout == dispatch.ByExpert {
			makers, weights = append(makers, int(id)), append(weights, all[k])
		} else if id >= 0 && !slices.Contains(makers, e.owners[id]) {
			makers, weights = append(makers, e.owners[id]), append(weights, 1)
			slices.Sort(makers)
		}
	}
	return makers, weights
}

func (e *expectation) ownerOf(maker int) int {
	if e.config.Layout == dispatch.ByExpert {
		return e.owners[maker]
	}
	return maker
}

func (e *expectation) row(token, maker int) []uint16 {
	return e.pool[(token*7919+(maker+1)*104729)%poolStarts:][:e.config.Hidden]
}

// wire appends a token's row and scales as they travel.
func (e *expectation) wire(row, scales []byte, token int, quantize bool) (_, _ []byte) {
	values := e.row(token, inputMaker)
	if !quantize {
		return append(row, shm.Bytes(values)...), scales
	}
	var factors [256]float32
	row = append(row, make([]byte, len(values))...)
	convert := cpu.QuantizeFP8
	if e.fnuz {
		convert = cpu.QuantizeFNUZ
	}
	convert(row[len(row)-len(values):], factors[:], values)
	return row, append(scales, shm.Bytes(factors[:(len(values)+cpu.ScaleGroup-1)/cpu.ScaleGroup])...)
}

func (e *expectation) inputs() (rows, scales []byte) {
	for i := range e.config.MaxTokens {
		rows, scales = e.wire(rows, scales, e.rank*e.config.MaxTokens+i, e.config.Rows == dispatch.Opaque)
	}
	return rows, scales
}

// inBlocks calls visit for the arrivals in each block of rows that has any.
func (e *expectation) inBlocks(capacity int, visit func(first, rows int, arrivals []arrival) error) (err error) {
	for rest := e.arrivals; err == nil && len(rest) > 0; {
		first := rest[0].row
		count, _ := slices.BinarySearchFunc(rest, first+rowsPerCopy, func(a arrival, row int) int { return a.row - row })
		err, rest = visit(first, min(rowsPerCopy, capacity-first), rest[:count]), rest[count:]
	}
	return err
}

func (e *expectation) wrongRows(pe *shmem.PE, b dispatch.Batch) (wrong int64, err error) {
	var rows, scales, row, scale []byte
	fetch := func(to *[]byte, from shmem.Buffer, stride, first, count int) error {
		*to = slices.Grow((*to)[:0], count*stride)[:count*stride]
		return pe.Copy(shmem.HostBuffer(*to), from.Slice(int64(first*stride), int64(count*stride)))
	}
	err = e.inBlocks(b.Capacity, func(first, count int, arrivals []arrival) error {
		err := cmp.Or(fetch(&rows, b.Rows, b.RowStride, first, count), fetch(&scales, b.Scales, b.ScaleStride, first, count))
		for _, a := range arrivals {
			row, scale = e.wire(row[:0], scale[:0], a.token, e.config.Rows != dispatch.BF16)
			if !bytes.HasPrefix(rows[(a.row-first)*b.RowStride:], row) || !bytes.HasPrefix(scales[(a.row-first)*b.ScaleStride:], scale) {
				wrong++
			}
		}
		return err
	})
	return wrong, err
}

func (e *expectation) writeResults(pe *shmem.PE, b dispatch.Batch) error {
	hidden := e.config.Hidden
	results := make([]uint16, min(rowsPerCopy, b.Capacity)*hidden)
	return e.inBlocks(b.Capacity, func(first, count int, arrivals []arrival) error {
		for _, a := range arrivals {
			copy(results[(a.row-first)*hidden:], e.row(a.token, a.maker))
		}
		return pe.Copy(b.Results.Slice(int64(2*first*hidden), int64(2*count*hidden)), shmem.HostBuffer(results[:count*hidden]))
	})
}

func (e *expectation) wrongOutputs(pe *shmem.PE, out shmem.Buffer) (wrong int64, err error) {
	hidden := e.config.Hidden
	got, want, sums := make([]uint16, out.Len()/2), make([]uint16, hidden), make([]float32, hidden)
	if err := pe.Copy(shmem.HostBuffer(got), out); err != nil {
		return 0, err
	}
	// Each group's sum is rounded.
	groups, partial := []shmem.Team{pe.World()}, make([]float32, hidden)
	if e.config.SumOnMachine {
		groups = pe.Machines()
	}
	for i := range e.config.MaxTokens {
		token := e.rank*e.config.MaxTokens + i
		clear(sums)
		makers, weights := e.terms(token)
		for _, group := range groups {
			clear(partial)
			for k, maker := range makers {
				if owner := e.ownerOf(maker); group.Start <= owner && owner < group.Start+group.Size {
					addTo(partial, weights[k], e.row(token, maker))
				}
			}
			cpu.EncodeBF16(want, partial)
			addTo(sums, 1, want)
		}
		if cpu.EncodeBF16(want, sums); !slices.Equal(want, got[i*hidden:][:hidden]) {
			wrong++
		}
	}
	return wrong, nil
}

func addTo(sums []float32, weight float32, row []uint16) {
	for channel, x := range row {
		sums[channel] += float32(weight * math.Float32frombits(uint32(x)<<16))
	}
}
