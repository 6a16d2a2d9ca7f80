package main

import (
	"cmp"
	"math"
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

// matrix is a PE's rows of a square matrix of 32-bit elements, and of its transpose.
type matrix struct {
	*job
	rows, columns int
	// packed has the rows transposed, as a block for each PE. arrived has the block from each PE.
	src, packed, arrived, dst shmem.Buffer
}

func timeTranspose(j *job) error {
	if err := j.measureCeiling(); err != nil {
		return err
	}
	c, err := collective.New(j.pe, collective.Config{Workgroups: j.Exchange.Workgroups})
	if err != nil {
		return err
	}
	if j.me == 0 && len(j.pe.Machines()) > 1 {
		j.report.title += "; fused is left out, as Ptr reaches no other machine"
	}
	for _, bytes := range j.sizes {
		rows := j.matrixRows(bytes)
		m := &matrix{job: j, rows: rows, columns: rows * j.pe.Size()}
		if err := m.compare(c); err != nil {
			return err
		}
	}
	return c.Close()
}

// matrixRows returns a PE's rows of the matrix whose share is about so many bytes.
func (o *options) matrixRows(bytes int64) int {
	return max(1, int(math.Sqrt(float64(bytes)/4/float64(o.Config.PEs)))/abi.TransposeTile) * abi.TransposeTile
}

// contents returns the PE's rows of the matrix whose elements a function gives.
func (m *matrix) contents(element func(row, column int) uint32) contents {
	return func(at, length int64) []byte {
		values, first := make([]uint32, length/4), int(at/4)
		for i := range values {
			values[i] = element(m.me*m.rows+(first+i)/m.columns, (first+i)%m.columns)
		}
		return shm.Bytes(values)
	}
}

// element hashes a position, so that an element in the wrong place is noticed.
func (m *matrix) element(row, column int) uint32 {
	return uint32(row*m.columns+column)*2654435761 + uint32(m.seed)
}

func (m *matrix) compare(c *collective.Communicator) (err error) {
	pe, stream, bytes := m.pe, m.pe.Stream(), int64(4*m.rows*m.columns)
	arena := peutil.Arena{PE: pe}
	m.src, m.packed, m.arrived, m.dst = arena.Alloc(bytes), arena.Alloc(bytes), arena.Malloc(bytes), arena.Malloc(bytes)
	want := m.contents(func(row, column int) uint32 { return m.element(column, row) })
	if err = cmp.Or(arena.Err, m.write(m.src, m.contents(m.element))); err != nil {
		return err
	}
	// One barrier says that the destinations may be written, and one that they have been.
	barrier := func() error { return pe.BarrierOnStream(stream, pe.World()) }
	all := float64(bytes) * float64(pe.Size())
	shape := line{result: result{Bytes: bytes, FloorUS: m.collectiveFloorUS(all, all)}, bus: 1 - 1/float64(pe.Size())}
	// Most forms differ only in how the packed blocks reach the PEs.
	exchanging := func(exchange func() error) func() error {
		return func() error {
			return cmp.Or(m.transpose(m.packed, abi.ToPacked), exchange(), m.place(m.arrived, abi.ToOwn))
		}
	}
	transfers := allToAllTransfers(pe, m.arrived, m.packed, collective.Byte)
	var first line
	for _, steps := range []struct {
		name string
		call func() error
	}{
		{"fused", func() error { return cmp.Or(barrier(), m.transpose(m.dst, abi.ToPeers), barrier()) }},
		{"puts", func() error {
			return cmp.Or(m.transpose(m.packed, abi.ToPacked), barrier(), m.place(m.packed, abi.ToPeers), barrier())
		}},
		{"gets", func() error {
			// A get's source must be symmetric, so the two buffers change places.
			return cmp.Or(m.transpose(m.arrived, abi.ToPacked), barrier(), m.getBlocks(m.packed, m.arrived), barrier(), m.place(m.packed, abi.ToOwn))
		}},
		{"alltoall", exchanging(func() error { return c.AllToAll(stream, m.arrived, m.packed, collective.Byte) })},
		{"grouped", exchanging(func() error { return c.Group(stream, transfers...) })},
		{"pairwise", exchanging(func() (err error) {
			for pair := range slices.Chunk(transfers, 2) {
				err = cmp.Or(err, c.Group(stream, pair...))
			}
			return err
		})},
	} {
		if steps.name == "fused" && len(pe.Machines()) > 1 {
			continue
		}
		// The form before has left the right blocks in these.
		if err := cmp.Or(m.fill(m.arrived, oracle.Poison), m.fill(m.packed, oracle.Poison), pe.Barrier()); err != nil {
			return err
		}
		l, err := m.measureVariant(shape, variant{
			name: func() string { return steps.name }, call: steps.call, output: m.dst,
			wait:  func() error { return cmp.Or(c.Wait(stream), pe.Quiet()) },
			wrong: func() (int64, error) { return m.differences(m.dst, want) },
		}, first)
		if err != nil {
			return err
		}
		first = cmp.Or(first, l)
	}
	return arena.Free()
}

// getBlocks gets this PE's block of every PE's src.
func (m *matrix) getBlocks(dst, src shmem.Buffer) (err error) {
	bytes := int64(4 * m.rows * m.rows)
	for distance := 0; err == nil && distance < m.pe.Size(); distance++ {
		peer := (m.me + distance) % m.pe.Size()
		err = m.pe.GetOnStream(m.pe.Stream(), dst.Slice(int64(peer)*bytes, bytes), src.Slice(int64(m.me)*bytes, bytes), peer)
	}
	return err
}

func (m *matrix) launchStep(name string, work int, dst, src shmem.Buffer, to uint64) error {
	const workgroupsPerUnit = 8
	return m.launch(name, min(work, workgroupsPerUnit*m.units), abi.BaselineArgs{Dst: probe.At(dst), Src: probe.At(src), Count: uint64(m.rows), To: to})
}

// transpose writes the PE's rows as columns: packed in dst, or in every PE's dst through Ptr.
func (m *matrix) transpose(dst shmem.Buffer, to uint64) error {
	const tile = 16 // elements in a cache line
	if m.program != nil {
		return m.launchStep("baseline_transpose", m.rows*m.columns/abi.TransposeTile/abi.TransposeTile, dst, m.src, to)
	}
	in := shmem.View[uint32](m.src)
	for peer := range m.pe.Size() {
		out, pitch := shmem.View[uint32](dst)[peer*m.rows*m.rows:], m.rows
		if to == abi.ToPeers {
			theirs, err := m.pe.Ptr(dst, peer)
			if err != nil {
				return err
			}
			out, pitch = shmem.View[uint32](theirs)[m.me*m.rows:], m.columns
		}
		for top := 0; top < m.rows; top += tile {
			for column := range m.rows {
				line := out[column*pitch+top:][:tile]
				for i := range line {
					line[i] = in[(top+i)*m.columns+peer*m.rows+column]
				}
			}
		}
	}
	return nil
}

// place moves each row of each of src's blocks to its final place: here, or by a put.
func (m *matrix) place(src shmem.Buffer, to uint64) (err error) {
	if m.program != nil {
		return m.launchStep("baseline_place", m.columns/8, m.dst, src, to)
	}
	part := func(b shmem.Buffer, index int) shmem.Buffer {
		return shmem.Elements[uint32](b, int64(index*m.rows), int64(m.rows))
	}
	for index := 0; err == nil && index < m.columns; index++ {
		if block, row := index/m.rows, index%m.rows; to == abi.ToOwn {
			err = m.pe.Copy(part(m.dst, row*m.pe.Size()+block), part(src, index))
		} else {
			err = m.pe.PutNBI(part(m.dst, row*m.pe.Size()+m.me), part(src, index), block)
		}
	}
	return err
}
