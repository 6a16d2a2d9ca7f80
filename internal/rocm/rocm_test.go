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
	q, err := m.entries().newSDMAQueue(1, copyEngine{id: 9}, ringOnDevice)
	require.NoError(t, err)
	require.Equal(t, [96]byte{0: 1, 2: 1, 4: 1, 10: RingBytes >> 16, 12: 1, 40: 9}, m.request)
	require.Equal(t, []uint64{0xABC000, 0x1000, 0xF000, 0x10000}, []uint64{q.Ring, q.Doorbell, q.ReadPtr, q.WritePtr})
	require.NoError(t, q.Close())
	require.NoError(t, q.Close())
	require.Equal(t, 1, m.destroyed)

	m.newest = 14
	_, err = m.entries().newSDMAQueue(1, copyEngine{id: 9}, ringOnDevice)
	require.ErrorContains(t, err, "hsa_amd_queue_get_info: status 0x1001")
	require.Equal(t, 2, m.destroyed, "a queue with hidden cursors is given back")
	_, err = hsa{}.newSDMAQueue(1, copyEngine{id: 9}, ringOnDevice)
	require.ErrorContains(t, err, "this ROCm has no hsa_amd_queue_create")
}
