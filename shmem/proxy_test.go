package shmem_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	"github.com/moeshmem/moeshmem/internal/proxy"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// swapBytes has each of two PEs put random bytes into the other, and checks what arrives.
func swapBytes(t *testing.T, pe *shmem.PE, bytes int) {
	dst, src := Must(pe.Calloc(int64(bytes)))(t), Must(pe.Alloc(int64(bytes)))(t)
	Write(t, pe, src, Random(bytes))
	require.NoError(t, pe.Put(dst, src, 1-pe.Rank()))
	require.NoError(t, pe.Barrier())
	Same(t, Random(bytes), Read[byte](t, pe, dst), "the destination")
}

// The inner jobs number their PEs as the outer one does, and close while it is open.
func TestJobsOfOneProcessShareItsProxy(t *testing.T) {
	Each(t, []Target{GPUProxy, GPUProxy.Split(2)}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(outer *shmem.PE) {
			me := outer.Rank()
			for round := range 2 {
				swapBytes(t, outer, threshold+round)
				if require.NoError(t, outer.Barrier()); me == 0 {
					pid := ProxyPID(t)
					target.Run(t, 2, func(inner *shmem.PE) {
						require.Equal(t, pid, ProxyPID(t))
						swapBytes(t, inner, 2*threshold+round)
					})
				}
				// A barrier's kernel would make the inner job's start wait for it.
				require.NoError(t, endpoint.Of(outer).Info().Agree("the inner job has closed"))
			}
			swapBytes(t, outer, 3*threshold)
		})
		require.Empty(t, ProxyPIDs(t))
	})
}

func TestAPEsPacketsAndDriverCallsCanBeCounted(t *testing.T) {
	eachJob(t, []Target{GPUProxy}, 1, func(t *testing.T, pe *shmem.PE) {
		g, dst, src := endpoint.Of(pe).(*endpoint.GPU), Must(pe.Malloc(threshold))(t), Must(pe.Alloc(threshold))(t)
		Must(g.TakeProxyCounts())(t)
		resume := StopProxy(t)
		require.NoError(t, pe.PutNBI(dst, src, 0))
		require.NoError(t, pe.Device().Sync(pe.Stream()))
		pending := Must(g.PendingPackets(0))(t)
		resume()
		require.Len(t, pending, 1)
		require.EqualValues(t, threshold, pending[0].Bytes)
		require.NoError(t, pe.Quiet())
		require.Equal(t, proxy.Counts{DriverCalls: 2, Batches: 1, MostRings: 1}, Must(g.TakeProxyCounts())(t))
	})
}

func TestCancellingEndsTheWaitForAProxyToStart(t *testing.T) {
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		cause, ended := errors.New("shutting down"), make(chan error, 1)
		ctx, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		go func() {
			ended <- shmem.Run(ctx, target.With(2), func(*shmem.PE) error {
				<-ctx.Done()
				return cause
			})
		}()
		for len(ProxyPIDs(t)) == 0 {
			require.Empty(t, ended)
		}
		StopProxy(t)
		cancel(cause)
		select {
		case err := <-ended:
			require.ErrorIs(t, err, cause)
		case <-time.After(30 * time.Second):
			require.Fail(t, "Run still waits")
		}
	})
}
