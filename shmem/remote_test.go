package shmem_test

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// serverOf returns the id of the process that serves a PE's heap to remote PEs. It is collective.
func serverOf(m member, pe int) int {
	own := os.Getpid()
	if m.Device() != nil && endpoint.NetworkThreads[m.Device().Vendor] == nil {
		own = ProxyPID(m.t)
	}
	return int(Must(control.GatherValues(&endpoint.Of(m.PE).Info().PE, int64(own)))(m.t)[pe])
}

// PE 0 freezes the process that serves PE 2's heap, fills that link's staging, and goes on with PE 1.
func TestASilentRemotePEHoldsUpOnlyItsOwnLink(t *testing.T) {
	Each(t, []Target{CPU.Split(3), GPU.Split(3)}, func(t *testing.T, target Target) {
		target.RunProcesses(t, 3, func(pe *shmem.PE) {
			const bytes = 4 << 20
			m, info := member{PE: pe, t: t}, endpoint.Of(pe).Info()
			dst, src, word := Must(pe.Calloc(bytes))(t), m.foreign(bytes), Must(pe.Calloc(8))(t)
			server := serverOf(m, 2)
			m.ok(shmem.Atomic(pe, shmem.AtomicAdd, word, uint64(1), 0))
			switch pe.Rank() {
			case 0:
				Must(pe.WaitUntil(word, shmem.Equal, 3))(t) // all have left the Gather
				m.ok(syscall.Kill(server, syscall.SIGSTOP))
				defer func() { m.ok(syscall.Kill(server, syscall.SIGCONT)) }()
				Write(t, pe, src, Random(bytes))
				m.ok(pe.PutNBI(dst, dst, 2))
				for range abi.StagingSlots {
					m.ok(pe.Put(dst, src.Slice(0, 8), 2))
				}
				m.ok(pe.PutSignal(dst, src, shmem.Signal{Word: word, Value: 1}, 1))
			case 1:
				Must(pe.WaitUntil(word, shmem.Equal, 1))(t)
				Same(t, Random(bytes), Read[byte](t, pe, dst), "the put past the silent PE")
			default:
				require.True(t, info.Await(func() bool { return info.Excluded() != nil }))
				return
			}
			m.ok(pe.Mask(2))
			m.ok(pe.Put(dst, src, 2))
			m.ok(pe.Barrier())
			require.ErrorContains(t, pe.Get(src, dst, 2), "PE 2 is masked")
			_, err := pe.AtomicFetchAdd(word, 1, 2)
			require.ErrorContains(t, err, "PE 2 is masked")
			if pe.Device() != nil {
				kernelsCannotReadAMaskedPE(m, dst, src, 2)
			}
		})
	})
}

func kernelsCannotReadAMaskedPE(m member, symmetric, foreign shmem.Buffer, masked uint32) {
	k := Must(probe.Load(m.PE))(m.t)
	for _, dst := range []shmem.Buffer{symmetric, foreign} {
		m.ok(k.Launch("transfer", 1, abi.ProbeArgs{
			Dst: probe.At(dst), Src: probe.At(symmetric), Bytes: 64, Op: abi.ProbeGet, Group: abi.ProbeWorkgroup, PE: masked,
		}))
		require.ErrorContains(m.t, m.Quiet(), "is masked")
	}
	m.ok(k.Launch("values", 1, abi.ProbeArgs{Dst: probe.At(symmetric), Src: probe.At(symmetric), PE: masked}))
	require.ErrorContains(m.t, m.Quiet(), "is masked")
	m.ok(errors.Join(m.Barrier(), k.Close()))
}

// withAFrozenRemotePE runs body on PE 0 of two, once PE 1 answers no more. body must mask it.
func withAFrozenRemotePE(t *testing.T, targets []Target, body func(m member, dst, src, word shmem.Buffer)) {
	NeedsNoCard(t)
	Each(t, targets, func(t *testing.T, target Target) {
		target.RunProcesses(t, 2, func(pe *shmem.PE) {
			m, info := member{PE: pe, t: t}, endpoint.Of(pe).Info()
			dst, src, word := Must(pe.Calloc(8))(t), Must(pe.Calloc(8))(t), Must(pe.Calloc(8))(t)
			server := serverOf(m, 1)
			if pe.Rank() == 1 {
				// It may be frozen, and masked, before this call has returned.
				if err := pe.PutSignal(shmem.Buffer{}, shmem.Buffer{}, shmem.Signal{Word: word, Value: 1}, 0); err != nil {
					require.ErrorIs(t, err, shmem.ErrMasked)
				}
				require.True(t, info.Await(func() bool { return info.Excluded() != nil }))
				return
			}
			Must(pe.WaitUntil(word, shmem.Equal, 1))(t)
			defer Freeze(t, server)()
			body(m, dst, src, word)
		})
	})
}

func TestAGetThatAMaskEndsIsNotPassedOffAsGood(t *testing.T) {
	withAFrozenRemotePE(t, []Target{CPU.Split(2)}, func(m member, dst, src, word shmem.Buffer) {
		asked, c := make(chan error, 2), Must(m.NewContext())(m.t)
		m.ok(c.GetNBI(dst, src, 1))
		go func() { asked <- m.Get(dst, src, 1) }()
		go func() { asked <- errorOf(m.AtomicFetchAdd(word, 1, 1)) }()
		require.Never(m.t, func() bool { return len(asked) > 0 }, 100*time.Millisecond, 10*time.Millisecond)
		m.ok(m.Mask(1))
		for range cap(asked) {
			require.ErrorContains(m.t, <-asked, "PE 1 is masked")
		}
		require.ErrorContains(m.t, c.Quiet(), "PE 1 is masked")
		m.ok(errors.Join(c.Close(), m.Barrier()))
	})
}

func TestAGetThatOutlastsAQuietFailsTheOneAfterAMask(t *testing.T) {
	withAFrozenRemotePE(t, []Target{CPU.Split(2), GPU.Split(2)}, func(m member, dst, src, _ shmem.Buffer) {
		m.ok(m.GetNBI(dst, src, 1))
		SetTimeout(m.PE, 100*time.Millisecond)
		require.ErrorAs(m.t, m.Quiet(), new(*shmem.TimeoutError))
		SetTimeout(m.PE, time.Minute)
		m.ok(m.Mask(1))
		require.ErrorContains(m.t, m.Quiet(), "PE 1 is masked")
		m.ok(m.Barrier())
	})
}

func TestAGetOnAStreamThatAMaskEndsFails(t *testing.T) {
	withAFrozenRemotePE(t, []Target{CPU.Split(2), GPU.Split(2)}, func(m member, dst, src, _ shmem.Buffer) {
		asked := make(chan error, 1)
		go func() { asked <- errors.Join(m.GetOnStream(m.Stream(), dst, src, 1), m.Quiet()) }()
		require.Never(m.t, func() bool { return len(asked) > 0 }, 100*time.Millisecond, 10*time.Millisecond)
		m.ok(m.Mask(1))
		require.ErrorContains(m.t, <-asked, "PE 1 is masked")
		m.ok(m.Barrier())
	})
}

// Links with RDMA take this path, which UCX here emulates.
func TestLongCopiesAsPutsAndGets(t *testing.T) {
	Each(t, []Target{CPUMultinode}, func(t *testing.T, target Target) {
		t.Setenv("MOESHMEM_UCX_RMA", "sometimes")
		require.ErrorContains(t, shmem.Run(t.Context(), target.With(2), nil), `MOESHMEM_UCX_RMA is "sometimes"`)
		t.Setenv("MOESHMEM_UCX_RMA", "always")
		target.Run(t, 2, func(pe *shmem.PE) {
			m := newMember(t, target, pe)
			signalThroughBothPaths(m)
			fenceOrdersThePaths(m)
			contexts(m)
		})
	})
}

func TestContextsCompleteTheirCallsOnRemoteWords(t *testing.T) {
	eachJob(t, []Target{GPUProxy.Split(2)}, 2, func(t *testing.T, pe *shmem.PE) {
		m, k := member{PE: pe, t: t}, Must(probe.Load(pe))(t)
		dst, src, result := Must(pe.Calloc(8))(t), Must(pe.Calloc(4))(t), Must(pe.Calloc(8))(t)
		c, done := Must(pe.NewContext())(t), make(chan error, 1)
		Write(t, pe, src, []uint32{7})
		m.ok(pe.Barrier())
		if pe.Rank() == 0 {
			quiets, resume := shm.At[atomic.Uint64](shmem.View[byte](result)), StopProxy(t)
			m.ok(k.Launch("contexts", 1, abi.ProbeArgs{Dst: probe.At(dst), Src: probe.At(src), Result: probe.At(result), PE: 1}))
			go func() { done <- errors.Join(shmem.PutValue(c, dst.Slice(4, 4), uint32(9), 1), c.Quiet()) }()
			require.Never(t, func() bool { return quiets.Load() != 0 || len(done) > 0 }, 100*time.Millisecond, 10*time.Millisecond)
			resume()
			m.ok(<-done)
		}
		m.ok(errors.Join(k.Close(), c.Close()))
		require.Equal(t, [][]uint32{{0, 0}, {7, 9}}[pe.Rank()], Read[uint32](t, pe, dst))
	})
}

func TestAWaitOnANeighboursWordSeesARemotePEsSignal(t *testing.T) {
	eachJob(t, []Target{CPUMultinode}, 3, func(t *testing.T, pe *shmem.PE) {
		word, c := Must(pe.Calloc(8))(t), endpoint.Of(pe).(*endpoint.CPU)
		switch pe.Rank() {
		case 0:
			theirs := shm.At[atomic.Uint64](shmem.View[byte](Must(pe.Ptr(word, 1))(t)))
			require.True(t, c.Await(func() bool { return theirs.Load() == 5 }))
		case 2:
			time.Sleep(20 * time.Millisecond) // until all are asleep
			require.NoError(t, pe.PutSignal(shmem.Buffer{}, shmem.Buffer{}, shmem.Signal{Word: word, Value: 5}, 1))
		}
		require.NoError(t, pe.Barrier())
	})
}
