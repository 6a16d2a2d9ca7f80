package main

import (
	"cmp"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/shmem"
)

// operation is what a round does.
type operation struct {
	name                 string
	dispatches, combines bool
}

var (
	dispatchOnly = operation{"dispatch", true, false}
	combineOnly  = operation{"combine", false, true}
	step         = operation{"step", true, true}
)

func timeDispatch(j *job) error { return j.timeExchanges(dispatchOnly) }
func timeCombine(j *job) error  { return j.timeExchanges(combineOnly) }
func timeStep(j *job) error     { return j.timeExchanges(step) }
func timeForPeers(j *job) error { return j.timeExchanges(dispatchOnly, combineOnly) }

// trial is one PE's exchange for one shape.
type trial struct {
	*job
	*expectation
	ceiling ceiling
	gemm    *arithmetic // nil without -gemm
	ex      *dispatch.Exchange
	input   dispatch.Tokens
	// results is the caller's own memory for them, under -own-results.
	results shmem.Buffer
	lanes   []lane
	// turn counts the rounds since the outputs were poisoned, and so picks each one's lane.
	turn      int
	allocated []shmem.Buffer
}

// lane is the latest batch of one of the exchange's lanes, and its output.
type lane struct {
	batch dispatch.Batch
	out   shmem.Buffer
}

func (j *job) timeExchanges(operations ...operation) error {
	ceiling, err := j.measureCeiling()
	var gemm *arithmetic
	if err == nil && j.gemmUS != 0 {
		gemm, err = j.newArithmetic()
	}
	if err != nil {
		return err
	}
	for _, config := range j.exchanges() {
		for _, tokens := range j.tokens {
			expected, err := cli.Interruptibly(j.ctx, func() (*expectation, error) {
				config, routing := j.batch(config, tokens)
				return expect(config, routing, j.me, j.Config.PEs, j.seed), nil
			})
			if err != nil {
				return err
			}
			t := &trial{job: j, ceiling: ceiling, gemm: gemm, expectation: expected}
			if err := t.run(operations); err != nil {
				return err
			}
			if err := j.discardHeap(); err != nil {
				return err
			}
		}
	}
	if gemm == nil {
		return nil
	}
	return gemm.close()
}

// discardHeap gives an empty heap's pages back, so that trials do not add up. A GPU or a network pins them.
func (j *job) discardHeap() error {
	if j.pe.Device() != nil || len(j.pe.Machines()) > 1 {
		return nil
	}
	heap, err := j.pe.Malloc(j.Config.HeapBytes)
	if err != nil {
		return err
	}
	return cmp.Or(shm.Discard(shmem.View[byte](heap)), j.pe.Free(heap))
}

func (t *trial) run(operations []operation) error {
	if err := t.open(); err != nil {
		return err
	}
	for _, op := range operations {
		if op.combines {
			if err := t.giveResults(); err != nil {
				return err
			}
		}
		for _, how := range t.calls {
			us, err := t.measure(op, how, 0)
			if err == nil && how == split && t.gemm != nil {
				_, err = t.measure(op, overlapped, us)
			}
			if err != nil {
				return err
			}
		}
	}
	return t.close()
}

// open makes the exchange and its inputs, and gives each lane a batch.
func (t *trial) open() (err error) {
	if t.ex, err = dispatch.New(t.pe, t.config); err != nil {
		return err
	}
	alloc := func(bytes int64) shmem.Buffer {
		b, allocErr := t.pe.Alloc(bytes)
		t.allocated, err = append(t.allocated, b), cmp.Or(err, allocErr)
		return b
	}
	place := func(host shmem.Buffer) shmem.Buffer {
		b := alloc(host.Len())
		err = cmp.Or(err, t.pe.Copy(b, host))
		return b
	}
	mine, resultBytes := t.routing.Slice(t.me*t.count, t.count), int64(2*t.config.Hidden)
	t.fnuz = t.pe.Device().FP8() == hip.FNUZ
	rows, scales := t.inputs()
	t.input = dispatch.Tokens{
		Count: t.count, Rows: place(shmem.HostBuffer(rows)), Scales: place(shmem.HostBuffer(scales)),
		IDs: place(shmem.HostBuffer(mine.IDs)), Weights: place(shmem.HostBuffer(mine.Weights)),
	}
	if t.ownResults {
		t.results = alloc(int64(max(t.usedRows(), 1)) * resultBytes)
		if t.pe.Device() == nil {
			shm.SetSparse(shmem.View[byte](t.results), ownResults(t.config, t.pe.Size(), int64(len(t.arrivals))).Sparse())
		}
	}
	for range t.config.Lanes {
		t.lanes = append(t.lanes, lane{out: alloc(int64(t.count) * resultBytes)})
	}
	if err = cmp.Or(err, t.pe.Barrier()); err != nil {
		return err
	}
	return cmp.Or(repeat(len(t.lanes), func() error { return t.round(dispatchOnly, whole) }), t.wait())
}

func (t *trial) close() (err error) {
	for _, b := range t.allocated {
		err = cmp.Or(err, t.pe.Release(b))
	}
	return cmp.Or(err, t.ex.Close())
}

func (t *trial) wait() error { return t.ex.Wait(t.pe.Stream()) }

// giveResults writes the experts' results once. Every round routes alike, so they serve for all.
func (t *trial) giveResults() (err error) {
	if t.ownResults {
		return t.writeResults(t.pe, t.results)
	}
	for _, l := range t.lanes {
		err = cmp.Or(err, t.writeResults(t.pe, l.batch.Results))
	}
	return err
}

// round makes an operation's calls on the next lane.
func (t *trial) round(op operation, how calls) (err error) {
	t.input.Lane = t.turn % len(t.lanes)
	t.turn++
	l := &t.lanes[t.input.Lane]
	if op.dispatches {
		err = t.dispatch(l, how)
	}
	if err == nil && op.combines {
		err = t.combine(l, how)
	}
	if err == nil && t.reopens(op) {
		err = t.ex.Reopen(t.pe.Stream(), l.batch)
	}
	return err
}

// reopens says that an operation combines one batch again and again, from results that peers do not read in place.
func (t *trial) reopens(op operation) bool {
	return !op.dispatches && (t.ownResults || t.config.Layout == dispatch.Compact)
}

func (t *trial) dispatch(l *lane, how calls) (err error) {
	stream := t.pe.Stream()
	if how == whole {
		l.batch, err = t.ex.Dispatch(stream, t.input)
		return err
	}
	l.batch, err = t.ex.DispatchSend(stream, t.input)
	return cmp.Or(err, t.between(how), t.ex.DispatchReceive(stream, l.batch))
}

func (t *trial) combine(l *lane, how calls) error {
	stream, batch := t.pe.Stream(), l.batch
	if t.ownResults {
		batch.Results = t.results
	}
	if how == whole {
		return t.ex.Combine(stream, batch, l.out)
	}
	return cmp.Or(t.ex.CombineSend(stream, batch), t.between(how), t.ex.CombineReceive(stream, batch, l.out))
}

func (t *trial) between(how calls) error {
	if how != overlapped {
		return nil
	}
	return t.gemm.run()
}

// measure times, checks and reports an operation. With arithmetic, aloneUS is its time without.
func (t *trial) measure(op operation, how calls, aloneUS float64) (us float64, err error) {
	r := result{Name: op.name, Layout: string(t.config.Layout), Calls: how, Tokens: t.count}
	if t.name == "peers" && t.config.Layout == dispatch.ByExpert {
		r.Name += "-expert"
	}
	if t.reopens(op) {
		r.Settings = "with Reopen"
	}
	if how == overlapped {
		if r.GEMMUS, err = t.calibrateGEMM(op, aloneUS); err != nil {
			return 0, err
		}
	}
	before, err := t.mark()
	if err = cmp.Or(err, t.poisonOutputs(op), t.pe.Barrier()); err != nil {
		return 0, err
	}
	if r.US, err = t.timeQueued(func() error { return t.round(op, how) }, t.wait); err != nil {
		return 0, err
	}
	if how == overlapped {
		r.ExchangeUS, r.OverLonger = aloneUS, r.US/max(aloneUS, r.GEMMUS)
	}
	if r.Wrong, err = t.countWrong(op); err != nil {
		return 0, err
	}
	rowBytes, ownBytes := t.leastBytes(op)
	inHeap, err := t.total(float64(int64(len(t.arrivals)) * rowBytes))
	if err != nil {
		return 0, err
	}
	r.Bytes, r.FloorUS = int64(inHeap), t.ceiling.floorUS(inHeap, float64(ownBytes)*float64(t.pe.Size()))
	return r.US, t.record(r, before)
}

// calibrateGEMM returns the time of a round's arithmetic alone.
func (t *trial) calibrateGEMM(op operation, exchangeUS float64) (float64, error) {
	gaps, eachUS := 1.0, t.gemmUS
	if op == step {
		gaps = 2
	}
	if eachUS == matchExchange {
		eachUS = exchangeUS / gaps
	}
	err := t.gemm.calibrate(eachUS)
	return gaps * t.gemm.us, err
}

func (t *trial) poisonOutputs(op operation) (err error) {
	const nan = 0xFF
	t.turn = 0
	for _, l := range t.lanes {
		if op.dispatches {
			err = cmp.Or(err, t.poisonRows(t.pe, l.batch))
		}
		err = cmp.Or(err, t.pe.Fill(l.out, nan))
	}
	return err
}

// countWrong checks every lane that has had a turn.
func (t *trial) countWrong(op operation) (wrong int64, err error) {
	add := func(count int64, countErr error) { wrong, err = wrong+count, cmp.Or(err, countErr) }
	for _, l := range t.lanes[:min(t.turn, len(t.lanes))] {
		if op.dispatches {
			add(t.wrongRows(t.pe, l.batch))
		}
		if op.combines {
			add(t.wrongOutputs(t.pe, l.out))
		}
	}
	return wrong, err
}

// leastBytes returns what an operation must move for each received row, and of the caller's own inputs and outputs.
func (t *trial) leastBytes(op operation) (eachRow, own int64) {
	if b, in := t.lanes[0].batch, t.input; op.dispatches {
		eachRow = int64(b.RowStride) + (b.Scales.Len()+b.IDs.Len()+b.Weights.Len()+b.Sources.Len())/int64(b.Capacity)
		own = in.Rows.Len() + in.Scales.Len() + in.IDs.Len() + in.Weights.Len()
	}
	if op.combines {
		eachRow, own = eachRow+int64(2*t.config.Hidden), own+t.lanes[0].out.Len()
	}
	return eachRow, own
}
