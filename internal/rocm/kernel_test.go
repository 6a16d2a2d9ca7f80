package rocm

import (
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"
)

// mockProcessor is a GPU's packet processor, which notes what it finds when its doorbell rings.
type mockProcessor struct {
	queue       hsaQueue
	ring        [4]dispatchPacket
	doorbell    hsaSignal
	index, left uintptr // left is the value of the completion signal
	hdp         atomic.Uint32
	arguments   []byte
	full        bool // no workgroup fits
	launches    []mockLaunch
}

type mockLaunch struct {
	packet   [8]uint64
	argument byte
	flushed  bool
}

func (m *mockProcessor) load(t *testing.T, hasHDP bool) *Kernel {
	const completion = 0x5160
	m.queue, m.arguments = hsaQueue{ring: uint64(uintptr(unsafe.Pointer(&m.ring))), signal: &m.doorbell, size: uint32(len(m.ring))}, make([]byte, 1)
	h, succeed := hsa{}, purego.NewCallback(func() uint32 { return 0 })
	for _, symbol := range requiredSymbols {
		h[symbol] = succeed
	}
	for symbol, function := range map[string]any{
		"hsa_executable_symbol_get_info":    func(_, _ uintptr, object *uint64) uint32 { *object = 0xC0DE; return 0 },
		"hsa_queue_create":                  func(_, _, _, _, _, _, _ uintptr, queue **hsaQueue) uint32 { *queue = &m.queue; return 0 },
		"hsa_amd_signal_create":             func(_, _, _, _ uintptr, signal *uintptr) uint32 { *signal = completion; return 0 },
		"hsa_queue_add_write_index_relaxed": func(_, count uintptr) uintptr { m.index += count; return m.index - count },
		"hsa_signal_load_scacquire":         func(uintptr) uintptr { return m.left },
		"hsa_agent_get_info": func(_, attribute uintptr, register **atomic.Uint32) uint32 {
			if attribute == agentHDPFlush && hasHDP {
				*register = &m.hdp
			}
			return 0
		},
		"hsa_signal_store_screlease": func(signal, value uintptr) uint32 {
			if signal == completion {
				m.left = value
				return 0
			}
			packet := *(*[8]uint64)(unsafe.Pointer(&m.ring[value%4]))
			m.ring[value%4], m.launches = dispatchPacket{}, append(m.launches, mockLaunch{packet, m.arguments[0], m.hdp.Swap(0) == 1})
			if !m.full {
				m.left--
			}
			return 0
		},
	} {
		h[symbol] = purego.NewCallback(function)
	}
	k, err := (&GPU{hsa: h}).LoadKernel([]byte{1}, "kernel", 256, Pinned{Host: m.arguments, Device: 0xA000})
	require.NoError(t, err)
	return k
}

func TestALaunchFollowsAFlushOfTheHostDataPath(t *testing.T) {
	for _, hasHDP := range []bool{true, false} {
		m := new(mockProcessor)
		k := m.load(t, hasHDP)
		for i := range byte(6) {
			require.NoError(t, k.Run([]byte{i}))
			packet := [8]uint64{0x0001_0100_0001_1502, 0x0000_0100_0000_0001, 0x0000_0001_0000_0001, 0, 0xC0DE, 0xA000, 0, 0x5160}
			require.Equal(t, []mockLaunch{{packet, i, hasHDP}}, m.launches[i:])
		}
	}
}

func TestALaunchThatFindsNoRoomFailsAndKeepsItsArguments(t *testing.T) {
	defer func(timeout time.Duration) { kernelTimeout = timeout }(kernelTimeout)
	kernelTimeout = 5 * time.Millisecond
	m := &mockProcessor{full: true}
	k := m.load(t, true)
	require.ErrorContains(t, k.Run([]byte{1}), "must leave room")
	require.ErrorContains(t, k.Run([]byte{2}), "must leave room")
	require.Equal(t, []byte{1}, m.arguments)
	m.full, m.left = false, 0
	require.NoError(t, k.Run([]byte{3}))
	require.Len(t, m.launches, 2)
}
