package shmem_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/shm"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// A free waits for the PE's kernels, which wait for the network proxy, which needs the GPU for an add and for a get.
func TestTheNetworkProxyWorksWhileTheApplicationFreesMemory(t *testing.T) {
	const bytes = 8 << 10
	var queued, freed sync.WaitGroup
	queued.Add(2)
	freed.Add(2)
	eachJob(t, []Target{GPUHostMultinode}, 2, func(t *testing.T, pe *shmem.PE) {
		m, other, s := member{PE: pe, t: t}, 1-pe.Rank(), pe.Stream()
		start, word, data, got := Must(pe.Calloc(8))(t), Must(pe.Calloc(8))(t), Must(pe.Malloc(bytes))(t), Must(pe.Alloc(bytes))(t)
		spare := Must(pe.Device().Malloc(1))(t)
		Write(t, pe, data, Random(bytes, pe.Rank()))
		m.ok(pe.Fill(got, 0xA5))
		m.ok(pe.Barrier())
		m.ok(pe.WaitUntilOnStream(s, start, shmem.Equal, 1))
		m.ok(pe.PutSignalOnStream(s, shmem.Buffer{}, shmem.Buffer{}, shmem.Signal{Word: word, Value: 1, Op: shmem.SignalAdd}, other))
		m.ok(pe.WaitUntilOnStream(s, word, shmem.Equal, 1))
		m.ok(pe.GetOnStream(s, got, data, other))
		queued.Done()
		queued.Wait()
		time.AfterFunc(100*time.Millisecond, func() { shm.At[atomic.Uint64](shmem.View[byte](start)).Store(1) })
		err := pe.Device().Free(spare)
		freed.Done()
		freed.Wait()
		m.ok(err)
		require.False(t, Must(pe.Device().Busy(s))(t), "the free has not waited for the kernels")
		Same(t, Random(bytes, other), Read[byte](t, pe, got), "the get")
		m.ok(pe.Barrier())
	})
}
