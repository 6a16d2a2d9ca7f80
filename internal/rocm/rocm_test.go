package rocm

import (
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestEachLinkGetsItsEngines(t *testing.T) {
	root := t.TempDir()
	for path, text := range map[string]string{
		"0/gpu_id": "0\n", "1/gpu_id": "", "2/gpu_id": "700\n", "3/gpu_id": "701\n", "4/gpu_id": "702\n", "5/gpu_id": "703\n",
		"2/properties":            "io_links_count 5\nnum_sdma_engines 2\nnum_sdma_xgmi_engines 14\nnum_sdma_queues_per_engine 8\n",
		"2/io_links/0/properties": "type 2\nnode_to 0\n",
		"2/io_links/1/properties": "type 11\nnode_to 1\nrecommended_sdma_engine_id_mask 4\n",
		"2/io_links/2/properties": "type 11\nnode_to 3\nrecommended_sdma_engine_id_mask 12288\n",
		"2/io_links/3/properties": "type 11\nnode_to 4\n",
		"2/io_links/4/properties": "type 2\nnode_to 5\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, path), []byte(text), 0o644))
	}
	topology, err := readTopology(root, 700)
	require.NoError(t, err)
	require.Equal(t, Topology{2, 14, 8, map[uint32]Link{701: {true, 3 << 12}, 702: {true, 0}, 703: {}}}, topology)

	anyXGMI, anyHost := copyEngine{anyEngine, true}, copyEngine{anyEngine, false}
	hostEngines := []copyEngine{{id: 0}, {id: 1}, anyHost}
	for peer, want := range map[uint32][]copyEngine{
		701: {{id: 12}, {id: 13}, anyXGMI}, 702: {anyXGMI}, 703: hostEngines, 700: hostEngines, 0: hostEngines,
	} {
		require.Equal(t, want, topology.copyEngines(peer, true), "to %d", peer)
		require.Equal(t, want[len(want)-1:], topology.copyEngines(peer, false), "to %d, with an old driver", peer)
	}
	_, err = readTopology(root, 999)
	require.ErrorContains(t, err, "no GPU with the id 999")
}

func TestAdviceOnTheDriversDevice(t *testing.T) {
	_, missing := open(filepath.Join(t.TempDir(), "kfd"), unix.O_RDWR)
	require.ErrorContains(t, explainOpen(missing), "--device /dev/kfd")
	require.ErrorContains(t, explainOpen(&os.PathError{Err: unix.EACCES}), "the groups render and video")
	require.ErrorContains(t, explainOpen(nil), "HIP_VISIBLE_DEVICES")
}

// mockROCr has hsa_amd_queue_create, and answers for the attributes up to newest.
type mockROCr struct {
	newest    uintptr
	request   [96]byte
	queue     hsaQueue
	destroyed int
}

func (m *mockROCr) entries() hsa {
	const invalidArgument = 0x1001
	return hsa{
		"hsa_amd_queue_create": purego.NewCallback(func(_ uintptr, request *[96]byte, _ uint32) uint32 {
			m.request = *request
			*(**hsaQueue)(unsafe.Pointer(&request[32])) = &m.queue
			return 0
		}),
		"hsa_amd_queue_get_info": purego.NewCallback(func(_ *hsaQueue, attribute uintptr, value *uint64) uint32 {
			if attribute > m.newest {
				return invalidArgument
			}
			*value = uint64(0x1000 * attribute)
			return 0
		}),
		"hsa_queue_destroy": purego.NewCallback(func(*hsaQueue) uint32 { m.destroyed++; return 0 }),
	}
}

func TestAQueueFromROCr(t *testing.T) {
	m := &mockROCr{newest: 16, queue: hsaQueue{ring: 0xABC000}}
	q, err := m.entries().newSDMAQueue(1, copyEngine{id: 9})
	require.NoError(t, err)
	require.Equal(t, [96]byte{0: 1, 4: 1, 10: RingBytes >> 16, 12: 1, 40: 9}, m.request)
	require.Equal(t, []uint64{0xABC000, 0x1000, 0xF000, 0x10000}, []uint64{q.Ring, q.Doorbell, q.ReadPtr, q.WritePtr})
	require.NoError(t, q.Close())
	require.NoError(t, q.Close())
	require.Equal(t, 1, m.destroyed)

	m.newest = 14
	_, err = m.entries().newSDMAQueue(1, copyEngine{id: 9})
	require.ErrorContains(t, err, "hsa_amd_queue_get_info: status 0x1001")
	require.Equal(t, 2, m.destroyed, "a queue with hidden cursors is given back")
	_, err = hsa{}.newSDMAQueue(1, copyEngine{id: 9})
	require.ErrorContains(t, err, "this ROCm has no hsa_amd_queue_create")
}
