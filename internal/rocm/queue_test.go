package rocm

import (
	"errors"
	"fmt"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// slot is one of a copy engine's queues.
type slot struct{ engine, index uint32 }

// doorbellOffset follows drivers that lack AMD's correction: 20 dwords an engine, in alternate halves of the page.
func (s slot) doorbellOffset() uint64 {
	return uint64(0x800 + s.engine*80 + s.index%2*4096 + s.index/2*8)
}

// dead is what AMD measured on an MI300X, of doorbells that a kernel rings.
func (s slot) dead() bool { return s.engine%2 == 1 && s.index < 4 }

// mockKFD deals out the queues of one GPU.
type mockKFD struct {
	Topology
	taken       map[slot]bool
	allocations int
	page        *doorbellPage
}

func newMockGPU(t *testing.T, b board, minorVersion uint32) (*GPU, *mockKFD) {
	memory, err := unix.Mmap(-1, 0, doorbellPageBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(memory)) })
	m := &mockKFD{Topology: b.topology(t), taken: map[slot]bool{}, page: (*doorbellPage)(unsafe.Pointer(&memory[0]))}
	return &GPU{
		ID: firstGPU, Topology: m.Topology,
		kfd:       func() (*kfd, error) { return &kfd{ioctl: m.ioctl, version: versionArgs{minor: minorVersion}}, nil },
		doorbells: func() (*doorbellPage, error) { return m.page, nil },
	}, m
}

func (m *mockKFD) ioctl(request uintptr, args unsafe.Pointer) error {
	switch request & 0xFF {
	case allocMemory:
		m.allocations++
	case freeMemory:
		m.allocations--
	case destroyQueue:
		id := (*destroyQueueArgs)(args).id
		delete(m.taken, slot{id >> 8, id & 0xFF})
	case createQueue:
		create := (*createQueueArgs)(args)
		engines := map[uint32][2]int{
			queueSDMA: {0, m.HostEngines}, queueXGMI: {m.HostEngines, m.XGMIEngines}, queueByEngine: {int(create.engine), 1},
		}[create.kind]
		// The driver goes round the engines, and takes the lowest free queue.
		for i := range engines[1] * m.QueuesPerEngine {
			if s := (slot{uint32(engines[0] + i%engines[1]), uint32(i / engines[1])}); !m.taken[s] {
				m.taken[s], create.id, create.doorbellOffset = true, s.engine<<8|s.index, s.doorbellOffset()
				return nil
			}
		}
		return unix.ENOMEM
	}
	return nil
}

func (m *mockKFD) slotOf(t *testing.T, q *Queue) slot {
	for s := range m.taken {
		if q.Doorbell == uint64(uintptr(unsafe.Pointer(m.page)))+s.doorbellOffset() {
			return s
		}
	}
	require.Fail(t, "the queue's doorbell is that of no live queue")
	return slot{}
}

// Each PE takes a queue to 7 peers, until the GPU has none left.
func TestPEsGetEveryQueueThatAKernelCanRingAndNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		board
		minorVersion uint32
		queues       int
		ownEngines   int // PEs whose 7 queues are on 7 engines
	}{
		"bare metal":        {bareMetal, 17, 84, 12},
		"a virtual machine": {virtualMachine, 17, 84, 12},
		"before KFD 1.17":   {oldDriver, 16, 84, 4},
		"MI308X":            {mi308x, 17, 36, 0},
		"CPX":               {partitions, 17, 12, 0},
	} {
		t.Run(name, func(t *testing.T) {
			gpu, driver := newMockGPU(t, c.board, c.minorVersion)
			var queues []*Queue
			engines := map[string]bool{}
			for i := range c.queues {
				q, err := gpu.NewQueue(uint32(firstGPU+1+i%7), ByROCr)
				require.NoError(t, err, "queue %d", i)
				s := driver.slotOf(t, q)
				require.False(t, s.dead(), "queue %d is %+v", i, s)
				if i/7 < c.ownEngines {
					require.NotContains(t, engines, fmt.Sprint(i/7, s.engine), "PE %d has two queues on engine %d", i/7, s.engine)
				}
				queues, engines[fmt.Sprint(i/7, s.engine)] = append(queues, q), true
				require.Len(t, driver.taken, len(queues), "no unusable queue stays held")
			}
			_, err := gpu.NewQueue(firstGPU+1, ByROCr)
			require.ErrorContains(t, err, "CREATE_QUEUE: cannot allocate memory; each copy engine has 8 queues")
			for _, q := range queues {
				require.NoError(t, q.Close())
			}
			require.Empty(t, driver.taken)
			require.Zero(t, driver.allocations)
		})
	}
}

func TestARingIsInHostMemoryOnlyAsALastResort(t *testing.T) {
	const outOfResources = 0x1008
	gpu, _ := newMockGPU(t, bareMetal, 17)
	rocr, largeBAR := &mockROCr{newest: 16}, true
	gpu.hsa = rocr.entries()
	create := gpu.hsa["hsa_amd_queue_create"]
	gpu.hsa["hsa_amd_queue_create"] = purego.NewCallback(func(agent uintptr, request *hsaQueueRequest, count uintptr) uintptr {
		if request.flags == 1 && !largeBAR {
			return outOfResources
		}
		status, _, _ := purego.SyscallN(create, agent, uintptr(unsafe.Pointer(request)), count)
		return status
	})
	route := func(first Route) Route {
		q, err := gpu.NewQueue(firstGPU+1, first)
		require.NoError(t, err)
		require.NoError(t, q.Close())
		return q.Route
	}
	require.Equal(t, ByROCr, route(ByROCr))
	require.EqualValues(t, 1, rocr.request[2], "the flag of a ring in device memory")
	require.Equal(t, ByKFD, route(ByKFD))
	largeBAR = false
	require.Equal(t, ByKFD, route(ByROCr))
	gpu.doorbells = func() (*doorbellPage, error) { return nil, errors.New("a profiler hides them") }
	require.Equal(t, ByROCrWithHostRing, route(ByROCr))
	require.Zero(t, rocr.request[2])
}
