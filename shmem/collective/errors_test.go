package collective

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// outcome is a call's error, wherever the back end gives it.
func (r *rig) outcome(err error) error { return cmp.Or(err, r.Wait(r.stream)) }

// PE 2 is the odd one out. Outputs are NaN, and the next call works.
func TestMembersThatDisagree(t *testing.T) {
	eachJob(t, everywhere, 3, func(t *testing.T, pe *shmem.PE) {
		r := newRig(t, pe, small, 16<<10)
		usual, number := trial{signature: signature{kind: allReduce}, count: 3000, inHeap: true}, 0
		for i, change := range []struct {
			call string
			edit func(tr *trial)
		}{
			{"AllReduce(3004 Float32, Sum, in the heap)", func(tr *trial) { tr.count += 4 }},
			{"AllReduce(0 Float32, Sum)", func(tr *trial) { tr.count = 0 }},
			{"AllReduce(6000 Float16, Sum, in the heap)", func(tr *trial) { tr.typ, tr.count = Float16, 6000 }},
			{"AllReduce(3000 Float32, Max, in the heap)", func(tr *trial) { tr.op = Max }},
			{"AllReduce(3000 Float32, Sum, outside the heap or unaligned)", func(tr *trial) { tr.inHeap = false }},
			{"AllGather(7 Float32 a member)", func(tr *trial) { tr.kind, tr.count = allGather, 7 }},
			{"Broadcast(3000 Float32, root 1, in the heap)", func(tr *trial) { tr.kind, tr.root = broadcast, 1 }},
			{"AllToAllV(Float32)", func(tr *trial) { tr.kind, tr.count = allToAllV, 5 }},
		} {
			tr, calls := usual, [2]string{"AllReduce(3000 Float32, Sum, in the heap)", change.call}
			for i := 0; r.multinode() && i < 2; i++ {
				calls[i] = strings.NewReplacer(", in the heap", "", ", outside the heap or unaligned", "").Replace(calls[i])
			}
			if r.Rank() == 2 {
				change.edit(&tr)
			}
			if number++; calls[0] == calls[1] {
				r.try(tr) // across machines, any memory is as good as another
				continue
			}
			call, _ := r.prepare(tr)
			for i := range calls {
				calls[i] += fmt.Sprintf(" as call %d", number)
			}
			var mismatch *shmem.MismatchError
			require.ErrorAs(t, r.outcome(call()), &mismatch)
			require.Equal(t, &shmem.MismatchError{PEs: [2]int{r.Rank() % 2, 2}, Calls: calls}, mismatch)
			require.NoError(t, pe.Barrier())
			r.checkFailure()
			number++
			r.try(trial{signature: signature{kind: kinds[i%len(kinds)]}, count: 1000, inHeap: i%2 == 0})
		}

		sends, receives := []int64{2, 2, 2}, []int64{2, 2, 2 + int64(r.Rank()%2)}
		err := r.outcome(r.AllToAllV(r.stream, r.heap, r.private, BFloat16, receives, sends))
		require.ErrorContains(t, err, []string{"more or less", "PE 1 called AllToAllV(6 bytes from PE 2) but PE 2 called AllToAllV(4 bytes to PE 1)"}[r.Rank()%2])

		b := r.heap.Slice(0, 8)
		err = r.outcome(r.AllReduce(r.stream, b, b.Slice(0, 8-4*int64(r.Rank()%2)), Float32, Sum))
		require.ErrorContains(t, err, []string{"PE 1 called a collective with bad arguments", "give 4"}[r.Rank()%2])
		r.try(usual)
		require.NoError(t, r.Close())
	})
}

func TestBadArguments(t *testing.T) {
	eachJob(t, []Target{CPU, GPUShared}, 2, func(t *testing.T, pe *shmem.PE) {
		r := newRig(t, pe, small, 1024)
		s, a, b, counts := r.stream, r.heap.Slice(0, 64), r.private.Slice(0, 64), []int64{1, 2}
		wrongKind := shmem.DeviceBuffer(4096, 64)
		if pe.Device() != nil {
			wrongKind = shmem.HostBuffer(make([]byte, 64))
			require.ErrorContains(t, r.Barrier(0), "default stream")
		}
		for _, c := range []struct {
			err  error
			says string
		}{
			{r.AllReduce(s, a, b, 7, Sum), "Type(7)"},
			{r.AllReduce(s, a, b, Float32, 4), "Op(4)"},
			{r.ReduceScatter(s, a.Slice(0, 32), b, Byte, Sum), "cannot be reduced"},
			{r.AllReduce(s, a, wrongKind, Float32, Sum), "memory"},
			{r.AllReduce(s, a.Slice(1, 64), b, Float32, Sum), "sliced past the end"},
			{r.AllReduce(s, a, r.heap.Slice(4, 64), Float32, Sum), "destination -4 bytes from the source"},
			{r.AllReduce(s, r.shared.Slice(256, 64), b, Float32, Sum), "destination, of 64 bytes, overlaps the communicator's own memory"},
			{r.AllReduce(s, a, r.shared.Slice(r.shared.Len()-64, 64), Float32, Sum), "source, of 64 bytes, overlaps"},
			{r.AllGather(s, a, b, Float32), "has 64 bytes: give 128"},
			{r.AllGather(s, a, a.Slice(32*int64(1-r.Rank()), 32), Float32), "overlap"},
			{r.AllToAll(s, a.Slice(0, 12), b.Slice(0, 12), Float32), "multiple of 8"},
			{r.Broadcast(s, a, Byte, 2), "root is 2"},
			{r.AllToAllV(s, a, b, Float32, counts, nil), "sends has 0 counts"},
			{r.AllToAllV(s, a, b, Float32, []int64{10, 7}, counts), "receives[1] is 7: give 0 to 6"},
			{r.AllToAllV(s, a, b, Float32, counts, []int64{math.MinInt64, 1}), "sends[0]"},
			{r.AllToAllV(s, a, a, Float32, counts, []int64{2, 1}), "overlap"},
		} {
			require.ErrorContains(t, c.err, c.says)
		}
		r.try(trial{signature: signature{kind: allReduce}, count: 5})
		require.NoError(t, r.Close())
		require.ErrorIs(t, r.Barrier(s), ErrClosed)
		require.NoError(t, r.Close())

		for _, c := range []struct {
			config Config
			says   string
		}{
			{Config{FlatBytes: -1}, "MOESHMEM_FLAT_SIZE"},
			{Config{Workgroups: 129}, "1 to 128"},
			{Config{ScratchBytes: 4096, Workgroups: 1}, "at least 8192"},
			{Config{ScratchBytes: 1 << 30}, "MOESHMEM_HEAP_SIZE"},
			{Config{Team: shmem.Team{Start: r.Rank(), Stride: 1, Size: 2}}, "ranks from 0 to 1"},
			{Config{LowPrecision: r.Rank() == 0}, "LowPrecision:false"},
		} {
			_, err := New(pe, c.config)
			require.ErrorContains(t, err, c.says)
		}
	})
}

func TestSurvivorsMakeATeamWithoutAMaskedPE(t *testing.T) {
	CPU.Run(t, 3, func(pe *shmem.PE) {
		if pe.Rank() == 1 {
			return
		}
		require.NoError(t, endpoint.Of(pe).Info().Mask([]int{1}))
		_, err := New(pe, small)
		require.ErrorContains(t, err, "PE 1 of the team {Start:0 Stride:1 Size:3} is masked")
		config := small
		config.Team = shmem.Team{Stride: 2, Size: 2}
		r := newRig(t, pe, config, 1024)
		r.try(trial{signature: signature{kind: allReduce}, count: 100})
		require.NoError(t, r.Close())
	})
}

func TestSettingsComeFromTheEnvironment(t *testing.T) {
	t.Setenv("MOESHMEM_LOW_PRECISION", "1")
	t.Setenv("MOESHMEM_FLAT_SIZE", "2KiB")
	t.Setenv("MOESHMEM_ALLTOALL_SDMA_SIZE", "1MiB")
	config := Must(Config{AllToAllSDMABytes: 5}.resolved(true, 8))(t)
	require.Equal(t, []any{true, int64(2048), int64(5)}, []any{config.LowPrecision, config.FlatBytes, config.AllToAllSDMABytes})
	t.Setenv("MOESHMEM_SCRATCH_SIZE", "lots")
	_, err := Config{}.resolved(true, 8)
	require.ErrorContains(t, err, `MOESHMEM_SCRATCH_SIZE): "lots"`)
}

// PE 2 calls only after the others have aborted, and must not take what they left behind for a result.
func TestALateMemberBreaksTheCommunicator(t *testing.T) {
	Each(t, everywhere, func(t *testing.T, target Target) {
		for _, tr := range []trial{{count: 8}, {count: 2000}, {count: 2000, inHeap: true}} {
			if tr.inHeap && target.Config.Split > 1 {
				continue // it takes the same path
			}
			tr.kind, target.Config.Timeout = allReduce, time.Second
			gaveUp := make(chan bool, 2)
			target.Run(t, 3, func(pe *shmem.PE) {
				r := newRig(t, pe, small, 8<<10)
				call, _ := r.prepare(tr)
				if r.Rank() == 2 {
					_, _ = <-gaveUp, <-gaveUp
					r.awaitAbort()
				} else {
					defer func() { gaveUp <- true }()
				}
				var timeout *shmem.TimeoutError
				err := r.outcome(call())
				require.ErrorIs(t, err, ErrBroken)
				require.ErrorAs(t, err, &timeout)
				require.True(t, timeout.Peer == 2 && slices.Contains([]int{0, 1}, timeout.PE), err)
				r.checkFailure()
				require.ErrorIs(t, r.Barrier(r.stream), ErrBroken)
				require.NoError(t, r.Close())
			})
		}
	})
}

func TestAStoppedProxyBreaksTheCommunicatorForAll(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Second
		target.Run(t, 2, func(pe *shmem.PE) {
			const chunk = 128 << 10
			r, resume := newRig(t, pe, small, chunk), func() {}
			if r.Rank() == 0 {
				resume = StopProxy(t)
			}
			require.NoError(t, pe.Barrier())
			// Only PE 0's source suits packets, so PE 1's own part goes well.
			src := []shmem.Buffer{r.private.Slice(0, chunk), r.heap.Slice(chunk, chunk)}[r.Rank()]
			err := r.outcome(r.AllGather(r.stream, r.heap.Slice(0, 2*chunk), src, Byte))
			resume()
			require.ErrorIs(t, err, ErrBroken)
		})
	})
}

// PE 0 is late, and so is the first that PE 1 misses. The other team goes on.
func TestAMemberWhoseProcessEndsIsNamedBeforeTheDeadline(t *testing.T) {
	Label(t, Slow)
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Hour
		target.RunProcesses(t, 3, func(pe *shmem.PE) {
			all, word := Must(New(pe, small))(t), Must(pe.Calloc(8))(t)
			config := small
			config.Team = shmem.Team{Start: pe.Rank() / 2 * 2, Stride: 1, Size: 2 - pe.Rank()/2}
			pair := Must(New(pe, config))(t)
			barrier := func(c *Communicator) error { return cmp.Or(c.Barrier(pe.Stream()), c.Wait(pe.Stream())) }
			switch pe.Rank() {
			case 0:
				time.Sleep(time.Second)
				require.NoError(t, barrier(pair))
				for Read[uint64](t, pe, word)[0] == 0 {
					time.Sleep(5 * time.Millisecond)
				}
			case 1:
				require.NoError(t, barrier(pair))
				var timeout *shmem.TimeoutError
				require.ErrorAs(t, barrier(all), &timeout)
				require.Equal(t, 2, timeout.Peer)
				require.NoError(t, shmem.PutValue(pe, word, uint64(1), 0))
			case 2:
				os.Exit(0)
			}
			require.NoError(t, pe.Mask(2))
		})
	})
}
