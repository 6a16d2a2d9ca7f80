package main

import (
	"cmp"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/tools/cli"
	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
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

// operations has those that each benchmark times.
var operations = map[string][]operation{
	"dispatch": {dispatchOnly}, "combine": {combineOnly}, "step": {step}, "peers": {dispatchOnly, combineOnly},
}

// trial is one PE's exchange for one shape.
type trial struct {
	*job
	config dispatch.Config
	pool   rowPool
	oracle *oracle.Oracle
	arena  peutil.Arena
	ex     *dispatch.Exchange
	input  dispatch.Tokens
	// results is the caller's own memory for the experts' results, with -own-results.
	results shmem.Buffer
	lanes   []lane
	// turn counts the rounds since the outputs were poisoned, and so picks each one's lane.
	turn int
}

// lane is the latest batch of one of the exchange's lanes, and its output.
type lane struct {
	batch dispatch.Batch
	out   shmem.Buffer
}

// figure names a time that an elastic exchange shares with a plain one.
type figure struct {
	layout dispatch.Layout
	tokens int
	how    calls
}

func timeExchanges(j *job) error {
	j.plainUS = map[figure]float64{}
	err := j.measureCeiling()
	if err == nil && j.gemmUS != 0 {
		j.gemm, err = j.newArithmetic()
	}
	for _, config := range j.exchanges() {
		for i := 0; err == nil && i < len(j.tokens); i++ {
			err = j.runTrial(config, j.tokens[i])
		}
	}
	return err
}

// discardHeap returns the empty heap's pages to the system, so that the memory of trials does not add up.
// A GPU or a network pins the pages, so there it does nothing.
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

func (j *job) runTrial(config dispatch.Config, tokens int) error {
	t := &trial{job: j}
	if err := t.open(j.batch(config, tokens)); err != nil {
		return err
	}
	for _, op := range operations[j.name] {
		if op.combines {
			if err := t.writeResults(); err != nil {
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
	if err := cmp.Or(t.arena.Free(), t.ex.Close()); err != nil {
		return err
	}
	return j.discardHeap()
}

// open makes the exchange and its inputs, and gives each lane a batch.
func (t *trial) open(c dispatch.Config, routing workload.Routing) (err error) {
	t.config, t.pool, t.arena = c, newRowPool(c.Hidden, t.seed), peutil.Arena{PE: t.pe}
	newOracle := func() (*oracle.Oracle, error) { return oracle.New(t.pe, c, routing, t.pool.input), nil }
	if t.oracle, err = cli.Interruptibly(t.ctx, newOracle); err == nil {
		t.ex, err = dispatch.New(t.pe, c)
	}
	if err != nil {
		return err
	}
	mine, count, rowBytes := routing.Slice(t.oracle.First, t.oracle.Count), int64(t.oracle.Count), int64(2*c.Hidden)
	t.input = dispatch.Tokens{
		Count: mine.Tokens, Rows: t.arena.Alloc(count * cmp.Or(int64(c.RowBytes), rowBytes)),
		Scales: t.arena.Alloc(count * int64(c.ScaleBytes)), GlobalScale: oracle.UploadGlobalScale(&t.arena, c.Rows),
		IDs: t.arena.Upload(shmem.HostBuffer(mine.IDs)), Weights: t.arena.Upload(shmem.HostBuffer(mine.Weights)),
	}
	if t.ownResults {
		t.results = t.arena.Alloc(int64(max(t.oracle.RowsEnd, 1)) * rowBytes)
		if t.pe.Device() == nil {
			shm.SetSparse(shmem.View[byte](t.results), ownResults(c, t.pe.Size(), int64(t.oracle.Rows)).Sparse())
		}
	}
	for range c.Lanes {
		t.lanes = append(t.lanes, lane{out: t.arena.Alloc(count * rowBytes)})
	}
	if t.arena.Err != nil {
		return t.arena.Err
	}
	if err = cmp.Or(t.oracle.WriteInputs(t.ctx, t.input.Rows, t.input.Scales), t.pe.Barrier()); err != nil {
		return err
	}
	return cmp.Or(repeat(len(t.lanes), func() error { return t.round(dispatchOnly, whole) }), t.wait())
}

func (t *trial) wait() error { return t.ex.Wait(t.pe.Stream()) }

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

// reopens says whether each round needs Reopen: it combines one batch again, from results that must be copied.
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
	batch.Results = t.resultsOf(*l)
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

// measure times, checks and reports an operation. With -gemm, aloneUS is its time without the arithmetic.
func (t *trial) measure(op operation, how calls, aloneUS float64) (us float64, err error) {
	r := result{Name: op.name, Layout: string(t.config.Layout), Calls: how, Tokens: t.oracle.Count}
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
	before, err := t.counters()
	if err = cmp.Or(err, t.poisonOutputs(op), t.pe.Barrier()); err != nil {
		return 0, err
	}
	if r.US, err = t.timeQueued(func() error { return t.round(op, how) }, t.wait); err != nil {
		return 0, err
	}
	if how == overlapped {
		r.ExchangeUS, r.OverLonger = aloneUS, r.US/max(aloneUS, r.GEMMUS)
	}
	if same := (figure{t.config.Layout, t.oracle.Count, how}); t.config.Elastic {
		r.OverPlain = r.US / t.plainUS[same]
	} else {
		t.plainUS[same] = r.US
	}
	if r.Wrong, err = t.countWrong(op); err != nil {
		return 0, err
	}
	rowBytes, ownBytes := t.leastBytes(op)
	inHeap, err := t.total(float64(int64(t.oracle.Rows) * rowBytes))
	if err != nil {
		return 0, err
	}
	r.Bytes, r.FloorUS = int64(inHeap), t.ceiling.floorUS(inHeap, float64(ownBytes)*float64(t.pe.Size()))
	return r.US, t.record(r, before)
}

// calibrateGEMM sizes the arithmetic, and returns the time that a round's arithmetic takes alone.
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

// leastBytes returns the bytes that an operation must move for each received row, and in the caller's own buffers.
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
