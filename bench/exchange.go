package main

import (
	"cmp"
	"slices"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/workload"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

// callsPerGraph is as in bench/peers, so that launch gaps weigh the same on both sides.
const callsPerGraph = 20

func quantized(c dispatch.Config) dispatch.Config {
	c.Rows, c.RowBytes, c.ScaleBytes = dispatch.Opaque, c.Hidden, 4*((c.Hidden+cpu.ScaleGroup-1)/cpu.ScaleGroup)
	return c
}

// exchanges returns what the flags ask for. The GPU peers' shapes are quantised
// rows by rank, and then rows that the kernel quantises, by expert.
func (o *options) exchanges() []dispatch.Config {
	c := o.Exchange
	switch {
	case o.name == "peers" && c.Rows == dispatch.FP8:
		byExpert := c
		c.Layout, byExpert.Layout = dispatch.ByRank, dispatch.ByExpert
		return []dispatch.Config{quantized(c), byExpert}
	case o.quantized:
		c = quantized(c)
	}
	return []dispatch.Config{c}
}

// batch routes the tokens of all PEs, and sizes an exchange for them.
func (o *options) batch(c dispatch.Config, tokens int) (dispatch.Config, workload.Routing) {
	var routing workload.Routing
	if all := tokens * o.Config.PEs; o.Trace != nil {
		routing = workload.Replayed(o.Trace, 0, all)
	} else {
		routing = workload.Uniform(c.Experts, c.TopK, o.seed, 0, all)
	}
	c.MaxTokens = tokens
	c.Capacity = routing.Capacity(c, o.Config.PEs)
	return c, routing
}

func timeDispatch(j *job) error { return j.eachBatch((*trial).timeDispatch) }
func timeCombine(j *job) error  { return j.eachBatch((*trial).timeCombine) }

func timeForPeers(j *job) error {
	return j.eachBatch(func(t *trial) error {
		if err := t.timeDispatch(); err != nil {
			return err
		}
		return t.timeCombine()
	})
}

// trial is one PE's exchange for one shape.
type trial struct {
	*job
	*expectation
	ceiling ceiling
	ex      *dispatch.Exchange
	input   dispatch.Tokens
	out     shmem.Buffer
	batch   dispatch.Batch
}

func (j *job) eachBatch(body func(*trial) error) error {
	ceiling, err := j.measureCeiling()
	if err != nil {
		return err
	}
	for _, config := range j.exchanges() {
		for _, tokens := range j.tokens {
			config, routing := j.batch(config, tokens)
			t := &trial{job: j, ceiling: ceiling, expectation: expect(config, routing, j.me, j.pe.Size(), j.seed)}
			if err := t.open(); err != nil {
				return err
			}
			if err := body(t); err != nil {
				return err
			}
			if err := t.close(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *trial) open() (err error) {
	if t.ex, err = dispatch.New(t.pe, t.config); err != nil {
		return err
	}
	place := func(host shmem.Buffer) shmem.Buffer {
		b, allocErr := t.pe.Alloc(host.Len())
		err = cmp.Or(err, allocErr, t.pe.Copy(b, host))
		return b
	}
	count := t.config.MaxTokens
	mine := t.routing.Slice(t.me*count, count)
	t.fnuz = t.pe.Device().FP8() == hip.FNUZ
	rows, scales := t.inputs()
	t.input = dispatch.Tokens{
		Count: count, Rows: place(shmem.HostBuffer(rows)), Scales: place(shmem.HostBuffer(scales)),
		IDs: place(shmem.HostBuffer(mine.IDs)), Weights: place(shmem.HostBuffer(mine.Weights)),
	}
	t.out = place(shmem.HostBuffer(slices.Repeat([]uint16{0xFFFF}, count*t.config.Hidden)))
	if err = cmp.Or(err, t.pe.Barrier()); err != nil {
		return err
	}
	return cmp.Or(t.dispatch(), t.ex.Wait(t.pe.Stream()))
}

func (t *trial) close() (err error) {
	for _, b := range []shmem.Buffer{t.input.Rows, t.input.Scales, t.input.IDs, t.input.Weights, t.out} {
		err = cmp.Or(err, t.pe.Release(b))
	}
	return cmp.Or(err, t.ex.Close())
}

func (t *trial) dispatch() (err error) {
	t.batch, err = t.ex.Dispatch(t.pe.Stream(), t.input)
	return err
}

// timeCall times one kind of call back to back: on a GPU, by replaying a graph.
func (t *trial) timeCall(call func() error) (float64, error) {
	return t.timeQueued(call, func() error { return t.ex.Wait(t.pe.Stream()) })
}

func (t *trial) timeDispatch() (err error) {
	before, err := t.pe.Traffic()
	if err = cmp.Or(err, t.pe.Fill(t.batch.Rows, poison), t.pe.Fill(t.batch.Scales, poison), t.pe.Barrier()); err != nil {
		return err
	}
	r := t.result("dispatch")
	if r.US, err = t.timeCall(t.dispatch); err != nil {
		return err
	}
	if r.Wrong, err = t.wrongRows(t.pe, t.batch); err != nil {
		return err
	}
	given := t.input.Rows.Len() + t.input.Scales.Len() + t.input.IDs.Len() + t.input.Weights.Len()
	each := t.batch.RowStride + t.batch.ScaleStride + int((t.batch.IDs.Len()+t.batch.Weights.Len())/int64(t.batch.Capacity))
	return t.finish(r, before, each, given)
}

func (t *trial) timeCombine() (err error) {
	before, err := t.pe.Traffic()
	if err = cmp.Or(err, t.writeResults(t.pe, t.batch), t.pe.Barrier()); err != nil {
		return err
	}
	r := t.result("combine")
	if r.US, err = t.timeCall(func() error { return t.ex.Combine(t.pe.Stream(), t.batch, t.out) }); err != nil {
		return err
	}
	if r.Wrong, err = t.wrongOutputs(t.pe, t.out); err != nil {
		return err
	}
	return t.finish(r, before, 2*t.config.Hidden, t.out.Len())
}

func (t *trial) result(call string) result {
	if t.name == "peers" && t.config.Layout == dispatch.ByExpert {
		call += "-expert"
	}
	return result{Name: call, Tokens: t.config.MaxTokens}
}

// finish records a call that moves rowBytes for each received row, and ownBytes of the caller's.
func (t *trial) finish(r result, before []shmem.Traffic, rowBytes int, ownBytes int64) error {
	inHeap, err := t.total(float64(len(t.arrivals) * rowBytes))
	if err != nil {
		return err
	}
	r.Bytes, r.FloorUS = int64(inHeap), t.ceiling.floorUS(inHeap, float64(ownBytes)*float64(t.pe.Size()))
	return t.record(r, before)
}
