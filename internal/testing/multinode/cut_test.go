//go:build multinode

package multinode

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/kernels/cpu"
	"github.com/moeshmem/moeshmem/shmem"
)

const deadline = 3 * time.Second

// asEachPE runs body in the job's processes. The first cuts the cable once some steps have gone well.
func asEachPE(t *testing.T, body func(pe *shmem.PE, untilError func(step func() error) error)) {
	if os.Getenv("MOESHMEM_RANK") == "" {
		mendAfterwards(t)
		before := processes(t)
		succeed(t, byHand([]string{os.Args[0], OnlyThis(t)})...)
		require.Subset(t, before, processes(t), "processes are left")
		for _, host := range []string{"host0", "host1"} {
			require.Empty(t, succeed(t, []string{"on", host, "ss", "--listening", "--no-header", "--tcp", "--unix"}), "sockets are left")
		}
		return
	}
	pe := Must(shmem.Init(t.Context(), shmem.Config{Timeout: deadline}))(t)
	body(pe, func(step func() error) error {
		for steps := 0; ; steps++ {
			if steps == 10 && pe.Rank() == 0 {
				go together(t, []string{"cable", "cut", "host1"})
			}
			start := time.Now()
			if err := step(); err != nil {
				require.True(t, pe.Rank() != 0 || steps >= 10, "before the cut: %v", err)
				require.Less(t, time.Since(start), 2*deadline, "the step waited twice: %v", err)
				return err
			}
		}
	})
	require.NoError(t, pe.Close())
}

func processes(t *testing.T) (ids []string) {
	for _, entry := range Must(os.ReadDir("/proc"))(t) {
		ids = append(ids, entry.Name())
	}
	return ids
}

// maskTheOtherHost checks that an error named one of that host's PEs, and masks them.
func maskTheOtherHost(t *testing.T, pe *shmem.PE, failed int, err error) {
	other := pe.Machines()[1-pe.Rank()/pesPerHost]
	require.NotEqual(t, -1, other.Rank(failed), "PE %d got %v", pe.Rank(), err)
	require.NoError(t, pe.Mask(other.PE(0), other.PE(1)))
}

// Neither side can know that the other lives, so both go on.
func TestACutBetweenBarriers(t *testing.T) {
	asEachPE(t, func(pe *shmem.PE, untilError func(func() error) error) {
		err := untilError(pe.Barrier)
		timeout, is := errors.AsType[*shmem.TimeoutError](err)
		require.True(t, is, err)
		maskTheOtherHost(t, pe, timeout.Peer, err)
		require.NoError(t, pe.Free(Must(pe.Calloc(64))(t)))
	})
}

func TestACutLeavesCloseNothingToWaitFor(t *testing.T) {
	asEachPE(t, func(pe *shmem.PE, untilError func(func() error) error) {
		b := Must(pe.Calloc(8 << 20))(t)
		err := untilError(func() error { return pe.Put(b.Slice(0, 4<<20), b.Slice(4<<20, 4<<20), pes-1-pe.Rank()) })
		// The neighbour's abort may come first.
		require.Regexp(t, []string{"waited 3s for .* to PE [23]", "waited 3s for .* to PE [01]"}[pe.Rank()/pesPerHost], err)
		pe.Abort(err)
	})
}

// Every token goes to every PE, whose expert returns it as it is.
func TestACutBetweenDispatches(t *testing.T) {
	const hidden, tokens = 1024, 64
	asEachPE(t, func(pe *shmem.PE, untilError func(func() error) error) {
		ex := Must(dispatch.New(pe, dispatch.Config{Hidden: hidden, Experts: pes, TopK: pes, MaxTokens: tokens, Layout: dispatch.ByExpert, Maskable: true}))(t)
		values, in, out := make([]float32, tokens*hidden), make([]uint16, tokens*hidden), make([]uint16, tokens*hidden)
		round := 0
		step := func(experts float32) error {
			round++
			for i, b := range Random(len(values), pe.Rank(), round) {
				values[i] = float32(b % 64)
			}
			cpu.EncodeBF16(in, values)
			batch, err := ex.Dispatch(pe.Stream(), dispatch.Tokens{
				Count: tokens, Rows: shmem.HostBuffer(in), IDs: shmem.HostBuffer(slices.Repeat([]int32{0, 1, 2, 3}, tokens)),
				Weights: shmem.HostBuffer(slices.Repeat([]float32{1}, tokens*pes)),
			})
			if err != nil {
				return err
			}
			require.NoError(t, pe.Copy(batch.Results, batch.Rows))
			if err := ex.Combine(pe.Stream(), batch, shmem.HostBuffer(out)); err != nil {
				return err
			}
			for i := range values {
				values[i] *= experts
			}
			cpu.EncodeBF16(in, values)
			Same(t, in, out, "round %d", round)
			return nil
		}
		err := untilError(func() error { return step(pes) })
		lost, is := errors.AsType[*dispatch.LostError](err)
		require.True(t, is, err)
		maskTheOtherHost(t, pe, lost.PE, err)
		require.NoError(t, ex.Recover())
		require.NoError(t, step(pesPerHost))
		require.EqualValues(t, tokens, Must(ex.Dropped())(t))
	})
}

// UCX's own probes would give a link up in less time than this.
const outage = 28 * time.Second

func TestAnIdleJobOutlivesAnOutage(t *testing.T) {
	const mended, bytes = "/run/mended", 1 << 20
	if os.Getenv("MOESHMEM_RANK") == "" {
		mendAfterwards(t)
		succeed(t, byHand([]string{os.Args[0], OnlyThis(t)})...)
		return
	}
	pe := Must(shmem.Init(t.Context(), shmem.Config{}))(t)
	remote, memory := pes-1-pe.Rank(), Must(pe.Calloc(bytes))(t)
	swap := func(round int) {
		require.NoError(t, errors.Join(pe.Put(memory, shmem.HostBuffer(Random(bytes, round, pe.Rank())), remote), pe.Barrier()))
		Same(t, Random(bytes, round, remote), shmem.View[byte](memory), "round %d", round)
		require.NoError(t, pe.Barrier())
	}
	swap(0)
	if pe.Rank() == 0 {
		time.Sleep(time.Second) // until every link is idle
		succeed(t, []string{"cable", "cut", "host1"})
		time.Sleep(outage)
		succeed(t, []string{"cable", "mend", "host1"})
		require.NoError(t, os.WriteFile(mended, nil, 0o600))
	}
	require.Eventually(t, func() bool { _, err := os.Stat(mended); return err == nil }, 2*outage, 50*time.Millisecond)
	swap(1)
	require.NoError(t, pe.Close())
}
