package shmem_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/bootstrap"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/need"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

// A replayedStep leaves its BF16 input in out, by way of the other PE.
type replayedStep struct {
	t            *testing.T
	pe           *shmem.PE
	in, out, ids shmem.Buffer
}

const replayedElements = 128

func (s replayedStep) layer() func() error {
	ex := Must(dispatch.New(s.pe, dispatch.Config{Hidden: replayedElements, Experts: 2, TopK: 2, MaxTokens: 1, Layout: dispatch.ByExpert}))(s.t)
	if !endpoint.Of(s.pe).Info().FailStream {
		// A fault that has been read before must not count.
		_, err := ex.Dispatch(s.pe.Stream(), dispatch.Tokens{Tag: uint32(s.pe.Rank())})
		require.Error(s.t, errors.Join(err, ex.Wait(s.pe.Stream())))
		require.NoError(s.t, ex.FailStream())
	}
	weights := Must(s.pe.Alloc(8))(s.t)
	Write(s.t, s.pe, weights, []float32{0.5, 0.5})
	return func() error {
		batch := Must(ex.Dispatch(s.pe.Stream(), dispatch.Tokens{Count: 1, Rows: s.in, IDs: s.ids, Weights: weights}))(s.t)
		require.NoError(s.t, s.pe.Device().Copy(s.pe.Stream(), batch.Results.DevicePtr(), batch.Rows.DevicePtr(), batch.Rows.Len()))
		return ex.Combine(s.pe.Stream(), batch, s.out)
	}
}

func (s replayedStep) allReduce(op collective.Op) func() error {
	c := Must(collective.New(s.pe, collective.Config{Workgroups: 2}))(s.t)
	return func() error { return c.AllReduce(s.pe.Stream(), s.out, s.in, collective.BFloat16, op) }
}

func (s replayedStep) barrier() func() error {
	return func() error {
		require.NoError(s.t, s.pe.Device().Copy(s.pe.Stream(), s.out.DevicePtr(), s.in.DevicePtr(), s.in.Len()))
		return s.pe.BarrierOnStream(s.pe.Stream(), s.pe.World())
	}
}

// stall holds PE 1 back until PE 0 has given up.
func (s replayedStep) stall() {
	if s.pe.Rank() == 1 {
		require.Eventually(s.t, func() bool { return endpoint.Of(s.pe).Info().Aborted() != nil }, time.Minute, time.Millisecond)
	}
}

func (s replayedStep) spoilID() {
	if s.pe.Rank() == 1 {
		Write(s.t, s.pe, s.ids, []int32{0, 7})
	}
}

type streamFailure struct {
	name  string
	open  func(s replayedStep) func() error
	spoil func(s replayedStep) // after a good replay; nil if the first fails
	says  string
	// lateSucceeds says that PE 1 finds all that its step needs, so its output is right.
	lateSucceeds bool
}

// After its capture, each PE calls nothing but the driver. A trap is for good, so the PEs are processes.
func TestAKernelThatGivesUpFailsItsStream(t *testing.T) {
	Label(t, Traps)
	Each(t, []Target{GPU, GPUMultinode}, func(t *testing.T, target Target) {
		target.NeedsAClock(t)
		need.That(t, need.NVIDIA, NeedGPUs(t)[0].Vendor == hip.NVIDIA) // ROCm ends the process at a trap
		target.Config.Timeout = 3 * time.Second
		average := func(s replayedStep) func() error { return s.allReduce(collective.Avg) }
		differing := func(s replayedStep) func() error { return s.allReduce(collective.Min + collective.Op(s.pe.Rank())) }
		failures := []streamFailure{
			{"late-layer", replayedStep.layer, replayedStep.stall, "PE 0 waited 3s for PE 1 to do its part of a dispatch", false},
			{"mismatch", differing, nil, "but PE 1 called AllReduce(128 BFloat16, Max)", false},
			{"bad-id", replayedStep.layer, replayedStep.spoilID, "PE 1, token 0 has the expert id 7", false},
			{"late-collective", average, replayedStep.stall, "PE 0 waited 3s for PE 1 to do its part of a collective", false},
			{"late-barrier", replayedStep.barrier, replayedStep.stall, "PE 0 waited 3s for PE 1 to join a barrier", true},
		}
		if testing.Short() {
			failures = failures[:1]
		} else if target.Config.Split > 1 {
			failures = failures[:2]
		}
		for _, failure := range failures {
			t.Run(failure.name, func(t *testing.T) {
				if os.Getenv("MOESHMEM_RANK") != "" {
					config := target.With(2)
					config.FailStream = failure.name != "bad-id" // there only the exchange has it
					// A real driver makes contexts one at a time, and may first compile the kernels.
					config.Timeout = time.Minute
					start := time.Now()
					pe := Must(shmem.Init(t.Context(), config))(t)
					started := time.Since(start)
					SetTimeout(pe, target.Config.Timeout)
					failure.replay(t, pe)
					trapped := time.Since(start)
					_ = pe.Close() // it must return, though the driver can free nothing
					fmt.Printf("PE %d had started at %v, trapped at %v and closed at %v\n", pe.Rank(), started, trapped, time.Since(start))
					return
				}
				t.Parallel()
				var logs [2]bytes.Buffer
				err := bootstrap.Launch(t.Context(), len(logs), func(rank int) *exec.Cmd {
					// A PE that hangs then fails with its stacks.
					command := exec.Command(os.Args[0], OnlyThis(t), "-test.timeout=3m")
					command.Stdout, command.Stderr = t.Output(), &logs[rank]
					return command
				})
				require.NoError(t, err, "%s%s", &logs[0], &logs[1])
				require.Contains(t, logs[0].String()+logs[1].String(), failure.says)
				require.Contains(t, logs[0].String(), "fails its stream")
			})
		}
	})
}

func (failure streamFailure) replay(t *testing.T, pe *shmem.PE) {
	const size = 2 * replayedElements
	device, stream := pe.Device(), pe.Stream()
	s := replayedStep{t, pe, Must(pe.Alloc(size))(t), Must(pe.Alloc(size))(t), Must(pe.Alloc(8))(t)}
	values, input := make([]float32, replayedElements), make([]uint16, replayedElements)
	for i, b := range Random(replayedElements) {
		values[i] = float32(b) + 1
	}
	cpu.EncodeBF16(input, values)
	Write(t, pe, s.in, input)
	Write(t, pe, s.ids, []int32{0, 1})

	// The graph ends by delivering the output to host memory, which outlives the GPU's context.
	delivered := Must(shm.Private(size))(t)[:size]
	deliveredAt, step := Must(device.Register(delivered))(t), failure.open(s)
	graph := Must(device.Capture(stream, func() error {
		require.NoError(t, step())
		return device.Copy(stream, deliveredAt, s.out.DevicePtr(), size)
	}))(t)
	replay := func() error {
		clear(delivered)
		if err := graph.Launch(stream); err != nil {
			return err
		}
		return device.Sync(stream)
	}

	if failure.spoil != nil {
		require.NoError(t, replay())
		require.Equal(t, shm.Bytes(input), delivered)
		require.NoError(t, pe.Barrier())
		failure.spoil(s)
	}
	if failure.lateSucceeds && pe.Rank() == 1 {
		require.NoError(t, replay())
		require.Equal(t, shm.Bytes(input), delivered)
	}
	for range 2 {
		err := replay()
		require.Equal(t, make([]byte, size), delivered, "the failed step delivered its output")
		require.ErrorAs(t, err, new(*hip.Error))
		require.ErrorContains(t, err, "failed its stream")
	}
	require.ErrorIs(t, endpoint.Of(pe).Info().Aborted(), shmem.ErrAborted)
}

// PE 0 has given up on a layer, and its next call must not pair with PE 1's.
func TestAWaitThatRunsOutEndsAJobThatFailsItsStreams(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Config.FailStream, target.Config.Timeout = true, 2*time.Second
		gaveUp := make(chan struct{})
		target.Run(t, 2, func(pe *shmem.PE) {
			ex, err := dispatch.New(pe, dispatch.Config{Hidden: 8, Experts: 2, TopK: 1, MaxTokens: 1, Workgroups: 1})
			if pe.Rank() == 0 {
				late := pe.Barrier()
				close(gaveUp)
				require.ErrorAs(t, late, new(*shmem.TimeoutError))
			}
			<-gaveUp
			require.NoError(t, err)
			_, err = ex.Dispatch(pe.Stream(), dispatch.Tokens{})
			require.ErrorIs(t, err, shmem.ErrAborted)
			require.ErrorContains(t, err, "PE 0 waited 2s for PE 1")
		})
	})
}
