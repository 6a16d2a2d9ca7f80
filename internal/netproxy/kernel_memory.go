package netproxy

import (
	"unsafe"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/ucx"
)

// AccessKernel launches the kernel of kernels/src/network.cpp, which is one workgroup, and waits for it. By then
// the GPU sees all that a network card wrote before the call.
type AccessKernel func(args abi.NetworkArgs) error

const (
	// KernelMemoryBytes is the pinned memory that a KernelMemory needs: its list of accesses, and then their data.
	KernelMemoryBytes = 4 << 20

	mostAccesses = 1024
	listBytes    = mostAccesses * uint64(unsafe.Sizeof(abi.Access{}))
)

// KernelMemory is the Memory of a PE on an AMD GPU. It lists its accesses to device memory, and one launch makes them
// all. It reaches host memory directly, except for operations that must be atomic with kernels.
type KernelMemory struct {
	run     AccessKernel
	ucxKind ucx.Kind
	pinned  drain.Region

	accesses    []abi.Access // in pinned
	used        uint64       // of pinned
	downloads   []download
	changesHost bool // a listed access may
	flushDue    bool
	err         error
}

// NewKernelMemory takes KernelMemoryBytes of pinned memory, and the kind of the GPU's.
func NewKernelMemory(run AccessKernel, kind ucx.Kind, pinned drain.Region) *KernelMemory {
	list := unsafe.Slice(shm.At[abi.Access](pinned.Host), mostAccesses)
	return &KernelMemory{run: run, ucxKind: kind, pinned: pinned, accesses: list[:0], used: listBytes}
}

func (m *KernelMemory) kind() ucx.Kind { return m.ucxKind }

// AMD promises no order among a card's writes, so every flag is stored by a launch, which flushes them first.
func (*KernelMemory) needsFlush(bool) bool { return true }
func (m *KernelMemory) flushCard()         { m.flushDue = true }

// reserve makes room for one more access, and returns pinned memory that is the caller's until the next sync. That is
// aligned as the device memory at like is, so that the kernel can copy between them with wide accesses.
func (m *KernelMemory) reserve(bytes int, like uint64) drain.Region {
	const widest = 16
	if len(m.accesses) == mostAccesses || m.used+widest+uint64(bytes) > m.pinned.Bytes {
		_ = m.sync() // the caller's own sync reports a failure
	}
	part := m.pinned.Slice(m.used+(like-m.used)%widest, uint64(bytes))
	m.used = part.Base - m.pinned.Base + part.Bytes
	return part
}

// isHost says whether the processor reaches r. If so, it first makes the listed accesses that may change host memory.
func (m *KernelMemory) isHost(r drain.Region) bool {
	if r.Host != nil && m.changesHost {
		_ = m.sync()
	}
	return r.Host != nil
}

func (m *KernelMemory) listCopy(dst, src drain.Region) {
	m.accesses = append(m.accesses, abi.Access{Op: abi.AccessCopy, To: dst.Device, From: src.Device, Bytes: uint32(src.Bytes)})
}

func (m *KernelMemory) write(dst drain.Region, src []byte) {
	if m.isHost(dst) {
		copy(dst.Host, src)
		return
	}
	bounce := m.reserve(len(src), dst.Device)
	copy(bounce.Host, src)
	m.listCopy(dst, bounce)
}

func (m *KernelMemory) read(dst []byte, src drain.Region) {
	if m.isHost(src) {
		copy(dst, src.Host)
		return
	}
	bounce := m.reserve(len(dst), src.Device)
	m.downloads = append(m.downloads, download{dst, bounce.Host})
	m.listCopy(bounce, src)
}

func (m *KernelMemory) update(held []byte, word drain.Region, e entry) {
	if plain := e.op == abi.AtomicRead || e.op == abi.AtomicSet && held == nil; plain && m.isHost(word) {
		hostMemory{}.update(held, word, e)
		return
	}
	access := abi.Access{Op: uint32(e.op), To: word.Device, Bytes: uint32(word.Bytes), Value: e.value, Expected: e.expected}
	if result := m.reserve(int(unsafe.Sizeof(e.value)), 0); held != nil {
		access.Held, m.downloads = result.Device, append(m.downloads, download{held, result.Host})
	}
	m.accesses, m.changesHost = append(m.accesses, access), m.changesHost || word.Host != nil
}

func (m *KernelMemory) sync() error {
	if (len(m.accesses) > 0 || m.flushDue) && m.err == nil {
		m.err = m.run(abi.NetworkArgs{Accesses: m.pinned.Device, Count: uint64(len(m.accesses))})
	}
	for _, d := range m.downloads {
		copy(d.dst, d.src)
	}
	m.accesses, m.used, m.downloads = m.accesses[:0], listBytes, m.downloads[:0]
	m.changesHost, m.flushDue = false, false
	return m.err
}
