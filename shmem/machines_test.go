package shmem_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func block(start, size int) shmem.Team { return shmem.Team{Start: start, Stride: 1, Size: size} }

func TestSplitDealsPEsToMachines(t *testing.T) {
	eachJob(t, []Target{CPU.Split(3)}, 5, func(t *testing.T, pe *shmem.PE) {
		require.Equal(t, []shmem.Team{block(0, 2), block(2, 2), block(4, 1)}, pe.Machines())
		for peer, heap := range endpoint.Of(pe).Info().Heaps {
			require.Equal(t, peer/2 == pe.Rank()/2, heap.Host != nil, "PE %d maps the heap of PE %d", pe.Rank(), peer)
		}
	})
}

// onMachines runs PEs that share nothing but what processes would, so that remote ones connect over TCP.
func onMachines(t *testing.T, pes, machines int, timeout time.Duration, body func(t *testing.T, pe *shmem.PE)) {
	Each(t, []Target{CPU.Split(machines)}, func(t *testing.T, target Target) {
		configs := make([]shmem.Config, pes)
		for i := range configs {
			configs[i] = target.With(pes)
			configs[i].HeapBytes = 1 << 20
		}
		initThroughAllGather(t, configs, func(pe *shmem.PE, err error) {
			require.NoError(t, err)
			defer func() { assert.NoError(t, pe.Close()) }()
			// Starting takes longer than the waits that are meant to run out.
			require.NoError(t, pe.Barrier())
			endpoint.Of(pe).Info().Timeout = timeout
			body(t, pe)
		})
	})
}

func TestCollectiveCallsSpanMachines(t *testing.T) {
	onMachines(t, 5, 3, time.Minute, func(t *testing.T, pe *shmem.PE) {
		me, info := pe.Rank(), endpoint.Of(pe).Info()
		for round := range 100 {
			for peer, text := range Must(info.Gather(fmt.Sprint(round, " ", me)))(t) {
				require.Equal(t, fmt.Sprint(round, " ", peer), text)
			}
		}
		var mismatch *shmem.MismatchError
		_, err := pe.Malloc(int64(8 + me/4))
		require.ErrorAs(t, err, &mismatch)
		require.Equal(t, &shmem.MismatchError{PEs: [2]int{0, 4}, Calls: [2]string{"Malloc(8)", "Malloc(9)"}}, mismatch)
		var mine error
		if me == 3 {
			mine = errors.New("no room")
		}
		require.ErrorContains(t, info.FirstFailure(mine), "no room")
	})
}

func TestAnAbortReachesEveryMachine(t *testing.T) {
	onMachines(t, 4, 3, time.Hour, func(t *testing.T, pe *shmem.PE) {
		if pe.Rank() == 2 {
			time.Sleep(50 * time.Millisecond)
			pe.Abort(errors.New("out of tokens"))
			return
		}
		err := pe.Barrier()
		require.ErrorIs(t, err, shmem.ErrAborted)
		require.ErrorContains(t, err, "PE 2: out of tokens")
	})
}

func TestSurvivorsGoOnWithoutTheFirstMachine(t *testing.T) {
	var regrouped, answered sync.WaitGroup
	regrouped.Add(3)
	answered.Add(2)
	onMachines(t, 5, 3, 500*time.Millisecond, func(t *testing.T, pe *shmem.PE) {
		if pe.Rank() < 2 {
			defer answered.Done()
			regrouped.Wait()
			assert.ErrorIs(t, pe.Mask(2, 3, 4), shmem.ErrMasked)
			pe.Abort(errors.New("nobody listens"))
			return
		}
		done := sync.OnceFunc(regrouped.Done)
		defer done()
		var timeout *shmem.TimeoutError
		require.ErrorAs(t, pe.Barrier(), &timeout)
		require.Equal(t, 0, timeout.Peer)
		require.ErrorAs(t, pe.Mask(0), &timeout)
		require.Equal(t, 1, timeout.Peer)
		// It is enough that one of them knows.
		require.NoError(t, pe.Mask([][]int{2: nil, 3: nil, 4: {1}}[pe.Rank()]...))
		require.Equal(t, []int{0, 1}, pe.Masked())
		done()
		answered.Wait()
		require.NoError(t, pe.Free(Must(pe.Calloc(64))(t)))
	})
}

func TestPEsThatNameEachOtherLeaveTheRestAgreed(t *testing.T) {
	masked := make([][]int, 6)
	onMachines(t, 6, 3, time.Minute, func(t *testing.T, pe *shmem.PE) {
		err := pe.Mask(map[int][]int{0: {2}, 2: {0}}[pe.Rank()]...)
		if errors.Is(err, shmem.ErrMasked) && pe.Rank() < 3 && pe.Rank() != 1 {
			return
		}
		require.NoError(t, err)
		require.NoError(t, pe.Barrier())
		masked[pe.Rank()] = pe.Masked()
	})
	for _, pe := range []int{3, 4, 5} {
		require.Equal(t, masked[1], masked[pe])
	}
}

// PE 1 never comes to the barrier, as an earlier wait for PE 2 has run out.
func TestAPEThatOnlyWaitsIsNotNamed(t *testing.T) {
	onMachines(t, 3, 3, time.Second, func(t *testing.T, pe *shmem.PE) {
		var timeout *shmem.TimeoutError
		switch pe.Rank() {
		case 0:
			require.ErrorAs(t, pe.Barrier(), &timeout)
			require.Equal(t, 2, timeout.Peer)
			require.NoError(t, pe.Mask(2))
		case 1:
			endpoint.Of(pe).Info().Timeout = time.Minute
			require.NoError(t, pe.Mask())
		case 2:
			require.Eventually(t, func() bool { return endpoint.Of(pe).Info().Excluded() != nil }, time.Minute, time.Millisecond)
		}
	})
}

func TestOneMachineOpensNoNetworkSocket(t *testing.T) {
	for machines, want := range map[int]bool{1: false, 2: true} {
		onMachines(t, 2, machines, time.Minute, func(t *testing.T, pe *shmem.PE) {
			found := false
			for _, path := range Must(filepath.Glob("/proc/self/fd/*"))(t) {
				family, err := unix.GetsockoptInt(Must(strconv.Atoi(filepath.Base(path)))(t), unix.SOL_SOCKET, unix.SO_DOMAIN)
				found = found || err == nil && (family == unix.AF_INET || family == unix.AF_INET6)
			}
			require.Equal(t, want, found)
		})
	}
}

func TestRanksDealtInTurnAreWarnedOf(t *testing.T) {
	Each(t, []Target{CPUMultinode}, func(t *testing.T, target Target) {
		target.Config.Split = 1
		var log strings.Builder
		target.Config.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
		t.Setenv("MOESHMEM_MACHINE", map[string]string{"0": "a", "1": "b", "2": "a", "3": "a"}[os.Getenv("MOESHMEM_RANK")])
		target.RunProcesses(t, 4, func(pe *shmem.PE) {
			require.Equal(t, []shmem.Team{block(0, 1), block(1, 1), block(2, 2)}, pe.Machines())
			require.Equal(t, pe.Rank() == 0, strings.Contains(log.String(), "deal ranks in blocks"), log.String())
		})
	})
}
