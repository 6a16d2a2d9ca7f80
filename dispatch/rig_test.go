package dispatch_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/shm"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// layouts are the two protocols, and allLayouts adds the arrangements of them.
var (
	layouts    = []dispatch.Layout{dispatch.ByRank, dispatch.ByExpert}
	allLayouts = []dispatch.Layout{dispatch.ByRank, dispatch.ByExpert, dispatch.Compact, dispatch.Masked}
	// withTiled is for the few tests that are worth a third protocol's time.
	withTiled = append(slices.Clone(allLayouts), dispatch.Tiled)
)

// rig is one PE's exchange, with buffers for a batch on each lane and checks against the model.
type rig struct {
	*dispatch.Exchange
	t        *testing.T
	pe       *shmem.PE
	me       int
	stream   shmem.Stream
	config   dispatch.Config
	lanes    []laneBuffers
	memory   shmem.Buffer
	extra    []shmem.Buffer
	wideIDs  bool
	emulated bool
}

type laneBuffers struct{ rows, scales, ids, weights, out, global shmem.Buffer }

func newRig(t *testing.T, target Target, pe *shmem.PE, c dispatch.Config) *rig {
	if target.Emulated() && c.Workgroups == 0 {
		c.Workgroups = 2
	}
	if c.Layout == dispatch.Tiled {
		c.Alignment = cmp.Or(c.Alignment, 4)
	}
	return rigFor(Must(dispatch.New(pe, c))(t), t, target, pe, c)
}

func rigFor(ex *dispatch.Exchange, t *testing.T, target Target, pe *shmem.PE, c dispatch.Config) *rig {
	r := &rig{Exchange: ex, t: t, pe: pe, me: pe.Rank(), stream: pe.Stream(), config: c, emulated: target.Emulated()}
	// Most tests' batches are short, and both ways to send them must meet.
	if r.me%2 == 0 {
		r.SendShortBatchesDirectly()
	}
	if strings.HasSuffix(target.Name, pulledSuffix) {
		r.PullShortBatches()
	}
	// One token more than is allowed, to test the refusal.
	tokens := int64(c.MaxTokens + 1)
	sizes := []int{(&step{Config: c}).inputBytes(), c.ScaleBytes, 8 * c.TopK, 4 * c.TopK, 2 * c.Hidden, 4}
	var each int64
	for _, bytes := range sizes {
		each += tokens*int64(bytes) + 16
	}
	r.memory = Must(pe.Alloc(each * int64(max(c.Lanes, 1))))(t)
	at := int64(0)
	take := func(i int) shmem.Buffer {
		b := r.memory.Slice(at, tokens*int64(sizes[i]))
		at += (b.Len() + 15) / 16 * 16
		return b
	}
	for range max(c.Lanes, 1) {
		r.lanes = append(r.lanes, laneBuffers{take(0), take(1), take(2), take(3), take(4), take(5).Slice(0, 4)})
	}
	return r
}

func (r *rig) close() {
	r.ok(r.Close())
	for _, b := range append(r.extra, r.memory) {
		r.ok(r.pe.Release(b))
	}
}

// place returns the PE's own copy of values, which lasts as long as the rig.
func place[T shmem.Number](r *rig, values []T) shmem.Buffer {
	b := Must(r.pe.Alloc(shmem.HostBuffer(values).Len()))(r.t)
	Write(r.t, r.pe, b, values)
	r.extra = append(r.extra, b)
	return b
}

func (r *rig) poisoned(bytes int) shmem.Buffer { return place(r, slices.Repeat([]byte{0xA5}, bytes)) }

// eachLayout runs body on a rig for each layout.
func eachLayout(t *testing.T, target Target, pe *shmem.PE, c dispatch.Config, body func(r *rig)) {
	eachOf(layouts, t, target, pe, c, body)
}

func eachOf(layouts []dispatch.Layout, t *testing.T, target Target, pe *shmem.PE, c dispatch.Config, body func(r *rig)) {
	for _, c.Layout = range layouts {
		r := newRig(t, target, pe, c)
		body(r)
		r.close()
	}
}

func (r *rig) ok(err error) { require.NoError(r.t, err, "PE %d, %+v", r.me, r.config) }

// settle returns a call's error on either back end.
func (r *rig) settle(err error) error {
	if later := r.Wait(r.stream); err == nil {
		return later
	}
	return err
}

func (r *rig) step(seed int, route routing, counts ...int) *step {
	s := makeStep(r.config, uint64(seed), counts, route)
	s.fnuz = r.pe.Device() != nil && r.pe.Device().Arch == "gfx942"
	if machines := r.pe.Machines(); r.config.SumOnMachine && len(machines) > 1 {
		for _, machine := range machines {
			s.machines = append(s.machines, machine.Start)
		}
	}
	return s
}

// load puts this PE's input in a lane's buffers, and poisons its output.
func (r *rig) load(s *step, lane int) dispatch.Tokens {
	in, b := s.inputs[r.me], r.lanes[lane]
	r.ok(r.pe.Fill(b.out, 0xFF))
	if in.count == 0 {
		return dispatch.Tokens{Lane: lane}
	}
	Write(r.t, r.pe, b.rows, in.rows)
	Write(r.t, r.pe, b.scales, in.scales)
	Write(r.t, r.pe, b.weights, in.weights)
	if r.wideIDs {
		Write(r.t, r.pe, b.ids, in.ids)
	} else {
		narrow := make([]int32, len(in.ids))
		for i, id := range in.ids {
			narrow[i] = int32(id)
		}
		Write(r.t, r.pe, b.ids, narrow)
	}
	tokens := dispatch.Tokens{Count: in.count, Lane: lane, Rows: b.rows, Scales: b.scales, IDs: b.ids, WideIDs: r.wideIDs, Weights: b.weights}
	if s.Rows == dispatch.NVFP4 && s.Scales != dispatch.PerTokenScales {
		tokens.GlobalScale = b.global
		Write(r.t, r.pe, b.global, []float32{in.global})
	}
	return tokens
}

func (r *rig) checkReceived(s *step, b dispatch.Batch) {
	r.ok(r.Wait(r.stream))
	r.compareReceived(s, b)
}

func (r *rig) compareReceived(s *step, b dispatch.Batch) {
	fp8 := s.Rows == dispatch.FP8 || s.Rows == dispatch.MXFP8
	require.Equal(r.t, fp8, b.FP8 != "")
	require.Equal(r.t, fp8 && s.fnuz, b.FP8 == hip.FNUZ)
	arrivals, counts, offsets := s.arrivals(r.me)
	Same(r.t, counts, Read[int32](r.t, r.pe, b.Counts), "counts on PE %d, %+v", r.me, r.config)
	Same(r.t, offsets, Read[int32](r.t, r.pe, b.Offsets), "offsets on PE %d, %+v", r.me, r.config)
	rows, scales, weights := Read[byte](r.t, r.pe, b.Rows), Read[byte](r.t, r.pe, b.Scales), Read[byte](r.t, r.pe, b.Weights)
	ids := slices.Repeat([]int32{-1}, int(b.IDs.Len()/4))
	sources, sourceCounts := Read[int32](r.t, r.pe, b.Sources), make([]int32, len(s.inputs)*len(counts))
	rowScales := Read[byte](r.t, r.pe, b.RowScales)
	for _, a := range arrivals {
		row, scale := s.wire(a.source, a.token)
		if last := len(scale) - 4; s.Scales == dispatch.PerTokenScales {
			Same(r.t, scale[last:], rowScales[4*a.row:][:4], "row scale %+v on PE %d, %+v", a, r.me, r.config)
			scale = scale[:last]
		}
		Same(r.t, row, rows[a.row*b.RowStride:][:len(row)], "row %+v on PE %d, %+v", a, r.me, r.config)
		Same(r.t, scale, r.scalesOf(b, scales, a.row, len(scale)), "scales %+v on PE %d, %+v", a, r.me, r.config)
		if r.config.Sources {
			require.EqualValues(r.t, a.token, sources[a.row], "source %+v on PE %d, %+v", a, r.me, r.config)
		}
		if a.expert >= 0 {
			if s.Layout != dispatch.Flexible {
				ids[a.row] = int32(a.expert)
			}
			first, _ := s.LocalExperts(r.me, len(s.inputs))
			sourceCounts[a.source*len(counts)+a.expert-first]++
			continue
		}
		for k, id := range s.idsOf(a.source, a.token) {
			ids[a.row*s.TopK+k] = int32(id)
		}
		sent := shm.Bytes(s.inputs[a.source].weights[a.token*s.TopK:][:s.TopK])
		Same(r.t, sent, weights[a.row*len(sent):][:len(sent)], "weights %+v on PE %d", a, r.me)
	}
	Same(r.t, ids, Read[int32](r.t, r.pe, b.IDs), "ids on PE %d, %+v", r.me, r.config)
	if r.config.Sources && s.byExpert() {
		Same(r.t, sourceCounts, Read[int32](r.t, r.pe, b.SourceCounts), "source counts on PE %d, %+v", r.me, r.config)
	}
}

// scalesOf gathers a row's scales as Batch describes them.
func (r *rig) scalesOf(b dispatch.Batch, all []byte, row, bytes int) (scales []byte) {
	if r.config.ColumnMajor && b.ExpertRows > 0 {
		all, row = all[row/b.ExpertRows*b.ExpertRows*bytes:], row%b.ExpertRows
	} else if r.config.Swizzled && b.ExpertRows > 0 {
		all, row = all[row/b.ExpertRows*((b.ExpertRows+127)/128*128)*bytes:], row%b.ExpertRows
	}
	first := row * b.ScaleStride
	if r.config.Swizzled {
		require.Equal(r.t, []int{bytes, 512}, []int{b.ScaleStride, b.ScaleColumnStride})
		first = row/128*128*bytes + row%32*16 + row%128/32*4
	}
	for i := range bytes {
		scales = append(scales, all[first+i/4*b.ScaleColumnStride+i%4])
	}
	return scales
}

// writeResults plays the experts, and leaves NaN in every unused row.
func (r *rig) writeResults(s *step, b dispatch.Batch) {
	Write(r.t, r.pe, b.Results, r.results(s, b.Capacity))
}

func (r *rig) results(s *step, rows int) []uint16 {
	results := slices.Repeat([]uint16{nanBF16}, rows*s.Hidden)
	arrivals, _, _ := s.arrivals(r.me)
	for _, a := range arrivals {
		maker := a.expert
		if maker < 0 {
			maker = r.me
		}
		copy(results[a.row*s.Hidden:], s.result(a.source, a.token, maker))
	}
	return results
}

func (r *rig) checkOutput(s *step, lane int) {
	r.ok(r.Wait(r.stream))
	r.compareOutput(s, lane)
}

// compareOutput also checks that nothing was written past the last token.
func (r *rig) compareOutput(s *step, lane int) {
	got, want := Read[uint16](r.t, r.pe, r.lanes[lane].out), s.output(r.me)
	Same(r.t, append(want, slices.Repeat([]uint16{0xFFFF}, len(got)-len(want))...), got, "output on PE %d, %+v", r.me, r.config)
}

// receive dispatches a step, checks what arrives, and writes its results.
func (r *rig) receive(s *step, lane int, split bool) (b dispatch.Batch) {
	if split {
		b = Must(r.DispatchSend(r.stream, r.load(s, lane)))(r.t)
		r.ok(r.DispatchReceive(r.stream, b))
	} else {
		b = Must(r.Dispatch(r.stream, r.load(s, lane)))(r.t)
	}
	r.checkReceived(s, b)
	r.writeResults(s, b)
	return b
}

func (r *rig) combine(s *step, b dispatch.Batch, lane int, split bool) {
	if split {
		r.ok(r.CombineSend(r.stream, b))
		r.ok(r.CombineReceive(r.stream, b, r.lanes[lane].out))
	} else {
		r.ok(r.Combine(r.stream, b, r.lanes[lane].out))
	}
	r.checkOutput(s, lane)
}

// round takes a step through dispatch and combine on lane 0.
func (r *rig) round(s *step) dispatch.Batch {
	b := r.receive(s, 0, false)
	r.combine(s, b, 0, false)
	return b
}
