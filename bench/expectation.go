package main

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// expectation is a plain account of what one PE must receive and sum.
type expectation struct {
	fnuz     bool
	config   dispatch.Config
	routing  workload.Routing
	rank     int
	count    int   // of tokens on each PE
	owners   []int // by expert
	arrivals []arrival
	// Every row is a stretch of this pool, so gigabytes of them cost only a copy.
	pool []uint16
	// sums are the outputs, once they have been worked out.
	sums []uint16
}

// arrival is a used row. maker is its expert, or by rank the PE.
type arrival struct{ row, token, maker int }

const (
	poolStarts = 1<<18 - 5
	// inputMaker names a token's own row.
	inputMaker = -1
	// rowsPerCopy bounds the host memory that checking takes.
	rowsPerCopy = 128
)

func expect(c dispatch.Config, routing workload.Routing, me, pes int, seed uint64) *expectation {
	e := &expectation{config: c, routing: routing, rank: me, count: routing.Tokens / pes, pool: workload.Rows(seed, 0, poolStarts/c.Hidden+2, c.Hidden)}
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
	firstExpert, _ := c.LocalExperts(me, pes)
	row := 0
	for i, a := range e.arrivals {
		switch c.Layout {
		case dispatch.ByRank:
			row = max(row, a.token/e.count*c.MaxTokens)
		case dispatch.Masked:
			row = max(row, (a.maker-firstExpert)*pes*c.MaxTokens)
		}
		e.arrivals[i].row = row
		row++
	}
	return e
}

func groupsByExpert(c dispatch.Config) bool {
	return c.Layout == dispatch.ByExpert || c.Layout == dispatch.Masked
}

func (e *expectation) byExpert() bool { return groupsByExpert(e.config) }

// usedRows is how many rows of a batch reach to the last that is used.
func (e *expectation) usedRows() int {
	if len(e.arrivals) == 0 {
		return 0
	}
	return e.arrivals[len(e.arrivals)-1].row + 1
}

// terms returns who makes a token's results, and their weights, in the order of the sum.
func (e *expectation) terms(token int) (makers []int, weights []float32) {
	ids, all := e.routing.Token(token)
	for k, id := range ids {
		if id >= 0 && e.byExpert() {
			makers, weights = append(makers, int(id)), append(weights, all[k])
		} else if id >= 0 && !slices.Contains(makers, e.owners[id]) {
			makers, weights = append(makers, e.owners[id]), append(weights, 1)
			slices.Sort(makers)
		}
	}
	return makers, weights
}

func (e *expectation) ownerOf(maker int) int {
	if e.byExpert() {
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
	rows = make([]byte, 0, e.count*cmp.Or(e.config.RowBytes, 2*e.config.Hidden))
	for i := range e.count {
		rows, scales = e.wire(rows, scales, e.rank*e.count+i, e.config.Rows == dispatch.Opaque)
	}
	return rows, scales
}

// inBlocks calls visit for each block of used rows. A block has no gap, whose pages would become resident.
func (e *expectation) inBlocks(visit func(first, rows int, arrivals []arrival) error) (err error) {
	for rest := e.arrivals; err == nil && len(rest) > 0; {
		first, count := rest[0].row, 1
		for count < min(len(rest), rowsPerCopy) && rest[count].row == first+count {
			count++
		}
		err, rest = visit(first, count, rest[:count]), rest[count:]
	}
	return err
}

// poisonRows spoils all that wrongRows reads. It leaves the rest of a masked batch, which may be gigabytes, alone.
func (e *expectation) poisonRows(pe *shmem.PE, b dispatch.Batch) error {
	return cmp.Or(pe.Fill(b.Scales, poison), pe.Fill(b.Sources, poison), e.inBlocks(func(first, count int, _ []arrival) error {
		return pe.Fill(b.Rows.Slice(int64(first*b.RowStride), int64(count*b.RowStride)), poison)
	}))
}

// hasScales says whether a row's scales, among all of a batch's, are as wanted.
func (e *expectation) hasScales(b dispatch.Batch, all []byte, row int, want []byte) bool {
	at := row * b.ScaleStride
	if e.config.ColumnMajor && e.config.Layout == dispatch.Masked {
		at = row/b.ExpertRows*b.ExpertRows*len(want) + row%b.ExpertRows*4
	}
	for word := range slices.Chunk(want, 4) {
		if !bytes.HasPrefix(all[at:], word) {
			return false
		}
		at += b.ScaleColumnStride
	}
	return true
}

func (e *expectation) wrongRows(pe *shmem.PE, b dispatch.Batch) (wrong int64, err error) {
	scales, sources := make([]byte, b.Scales.Len()), make([]int32, b.Sources.Len()/4)
	if err := cmp.Or(pe.Copy(shmem.HostBuffer(scales), b.Scales), pe.Copy(shmem.HostBuffer(sources), b.Sources)); err != nil {
		return 0, err
	}
	var row, scale []byte
	rows := make([]byte, min(rowsPerCopy, e.usedRows())*b.RowStride)
	err = e.inBlocks(func(first, count int, arrivals []arrival) error {
		err := pe.Copy(shmem.HostBuffer(rows[:count*b.RowStride]), b.Rows.Slice(int64(first*b.RowStride), int64(count*b.RowStride)))
		for _, a := range arrivals {
			row, scale = e.wire(row[:0], scale[:0], a.token, e.config.Rows != dispatch.BF16)
			if !bytes.HasPrefix(rows[(a.row-first)*b.RowStride:], row) || !e.hasScales(b, scales, a.row, scale) ||
				e.config.Sources && int(sources[a.row]) != a.token%e.count {
				wrong++
			}
		}
		return err
	})
	return wrong, err
}

func (e *expectation) writeResults(pe *shmem.PE, to shmem.Buffer) error {
	hidden := e.config.Hidden
	results := make([]uint16, min(rowsPerCopy, e.usedRows())*hidden)
	return e.inBlocks(func(first, count int, arrivals []arrival) error {
		for _, a := range arrivals {
			copy(results[(a.row-first)*hidden:], e.row(a.token, a.maker))
		}
		return pe.Copy(to.Slice(int64(2*first*hidden), int64(2*count*hidden)), shmem.HostBuffer(results[:count*hidden]))
	})
}

func (e *expectation) wrongOutputs(pe *shmem.PE, out shmem.Buffer) (wrong int64, err error) {
	if e.sums == nil {
		e.sums = e.outputs(pe)
	}
	hidden, got := e.config.Hidden, make([]uint16, out.Len()/2)
	err = pe.Copy(shmem.HostBuffer(got), out)
	for i := range e.count {
		if !slices.Equal(e.sums[i*hidden:][:hidden], got[i*hidden:][:hidden]) {
			wrong++
		}
	}
	return wrong, err
}

func (e *expectation) outputs(pe *shmem.PE) []uint16 {
	hidden := e.config.Hidden
	all, sums := make([]uint16, e.count*hidden), make([]float32, hidden)
	// Each group's sum is rounded.
	groups, partial := []shmem.Team{pe.World()}, make([]float32, hidden)
	if e.config.SumOnMachine {
		groups = pe.Machines()
	}
	for i := range e.count {
		token, want := e.rank*e.count+i, all[i*hidden:][:hidden]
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
		cpu.EncodeBF16(want, sums)
	}
	return all
}

func addTo(sums []float32, weight float32, row []uint16) {
	for channel, x := range row {
		sums[channel] += float32(weight * math.Float32frombits(uint32(x)<<16))
	}
}
