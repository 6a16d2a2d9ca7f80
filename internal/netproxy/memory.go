package netproxy

import (
	"cmp"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/internal/ucx"
	"github.com/moeshmem/moeshmem/kernels"
)

// Memory is how the network proxy reaches its own machine's memory. The calls take effect in order, and by the next
// sync at the latest, which also reports their failures. The src of a write may be reused at once.
type Memory interface {
	write(dst drain.Region, src []byte)
	read(dst []byte, src drain.Region)
	// update applies an atomic entry to a word. If held is not nil, it gets the word's old value.
	update(held []byte, word drain.Region, e entry)
	sync() error
	// kind is that of the regions that the processor does not reach.
	kind() ucx.Kind
}

// cardMemory is a Memory whose driver says how a network card's writes reach kernels. Peers put flags in no other.
type cardMemory interface {
	// needsFlush says whether kernels, with withPeers also those of other GPUs, may see the card's writes out of order.
	needsFlush(withPeers bool) bool
	// flushCard puts the card's earlier writes before the later calls.
	flushCard()
}

type hostMemory struct{}

func (hostMemory) write(dst drain.Region, src []byte) { copy(dst.Host, src) }
func (hostMemory) read(dst []byte, src drain.Region)  { copy(dst, src.Host) }
func (hostMemory) sync() error                        { return nil }

func (hostMemory) kind() ucx.Kind { return ucx.Host }

func (hostMemory) update(held []byte, word drain.Region, e entry) {
	value := shm.Update(word.Host, uint32(e.op), e.value, e.expected)
	copy(held, shm.BytesOf(&value))
}

// GPUMemory is the Memory of an NVIDIA GPU's PEs. It reaches device memory on one stream, through a pinned bounce buffer. It
// reaches host memory directly, except for operations that must be atomic with kernels.
type GPUMemory struct {
	device *hip.Device
	stream hip.Stream
	kernel hip.Call[abi.HostArgs]

	pinned    drain.Region
	used      uint64
	downloads []download
	// stores and a flush before them are gathered until another call needs the stream, so that all peers share them.
	stores              hip.Batch
	hasStores, flushDue bool
	queued              bool // the stream has work
	launched            bool // some of that work may change host memory
	err                 error
}

// download is data that the stream brings into the pinned buffer, at src. The next sync copies it to dst.
type download struct{ dst, src []byte }

// NewGPUMemory loads the kernel for atomics, and makes the stream and the buffer. They last as long as the process.
func NewGPUMemory(device *hip.Device) (*GPUMemory, error) {
	const pinnedBytes = 4 << 20
	image, err := kernels.Object(device.Arch)
	if err != nil {
		return nil, err
	}
	module, err := device.Load(image)
	if err != nil {
		return nil, err
	}
	var geometry abi.Geometry
	at, err := module.Global("moeshmem_geometry")
	if err == nil {
		err = device.Download(0, shm.BytesOf(&geometry), at)
	}
	kernel, kernelErr := module.Kernel("moeshmem_word", int(geometry.WaveSize), 0)
	stream, streamErr := device.NewStream()
	memory, memoryErr := shm.Private(pinnedBytes)
	if err := cmp.Or(err, kernelErr, streamErr, memoryErr); err != nil {
		return nil, err
	}
	pinned, err := device.Register(memory)
	if err != nil {
		return nil, err
	}
	m := &GPUMemory{device: device, stream: stream, kernel: hip.NewCall[abi.HostArgs](kernel)}
	// The kernel sees one heap that starts at zero, so it accepts any address. With no peers, Excluded may name any word.
	m.kernel.Args.Context = abi.Context{PEs: 1, Near: 1, Excluded: uint64(at)}
	m.pinned = drain.Region{Bytes: pinnedBytes, Host: memory, Device: uint64(pinned)}
	return m, nil
}

func (*GPUMemory) kind() ucx.Kind { return ucx.CUDA }

// reserve returns a part of the pinned buffer, which is the caller's until the next sync.
func (m *GPUMemory) reserve(bytes int) drain.Region {
	const alignment = 16
	if m.used+uint64(bytes) > m.pinned.Bytes {
		m.err = m.sync()
	}
	part, _ := drain.Regions{m.pinned}.Find(m.used, uint64(bytes))
	m.used += (uint64(bytes) + alignment - 1) &^ (alignment - 1)
	return part
}

func (m *GPUMemory) needsFlush(withPeers bool) bool { return m.device.NeedsCardFlush(withPeers) }
func (m *GPUMemory) flushCard()                     { m.flushDue = true }

func (m *GPUMemory) checkDMABuf(r drain.Region) error {
	return m.device.CheckDMABuf(hip.Ptr(r.Device), int64(r.Bytes))
}

// submitGathered makes the flush and the stores that are due.
func (m *GPUMemory) submitGathered() {
	if m.flushDue {
		m.flushDue, m.err = false, cmp.Or(m.err, m.device.FlushCard())
	}
	if m.hasStores {
		_, err := m.device.Submit(m.stream, &m.stores)
		m.hasStores, m.queued, m.err = false, true, cmp.Or(m.err, err)
	}
}

// queue makes a call that puts work on the stream.
func (m *GPUMemory) queue(call func() error) {
	m.submitGathered()
	m.queued, m.err = true, cmp.Or(m.err, call())
}

func (m *GPUMemory) copy(dst, src uint64, bytes int) {
	m.queue(func() error { return m.device.Copy(m.stream, hip.Ptr(dst), hip.Ptr(src), int64(bytes)) })
}

// isHost says whether the processor reaches r. If so, it first waits for kernels that may be changing host memory.
func (m *GPUMemory) isHost(r drain.Region) bool {
	if r.Host != nil && m.launched {
		m.err = m.sync()
	}
	return r.Host != nil
}

func (m *GPUMemory) write(dst drain.Region, src []byte) {
	switch length := len(src); {
	case m.isHost(dst):
		copy(dst.Host, src)
	case length >= hip.LeastEngineCopyBytes || length == 1:
		m.upload(dst.Device, src)
	default:
		m.uploadHalves(dst.Device, src[:length&^1])
		if length%2 != 0 {
			m.uploadHalves(dst.Device+uint64(length-2), src[length-2:])
		}
	}
}

func (m *GPUMemory) upload(dst uint64, src []byte) {
	bounce := m.reserve(len(src))
	copy(bounce.Host, src)
	m.copy(dst, bounce.Device, len(src))
}

// uploadHalves copies src as two rows, which makes the driver use a copy engine: see hip.LeastEngineCopyBytes.
func (m *GPUMemory) uploadHalves(dst uint64, src []byte) {
	const gap = 256 // without a gap the driver would merge the two rows
	half := len(src) / 2
	bounce := m.reserve(len(src) + gap)
	copy(bounce.Host, src[:half])
	copy(bounce.Host[half+gap:], src[half:])
	m.queue(func() error {
		return m.device.CopyRows(m.stream, hip.Ptr(dst), hip.Ptr(bounce.Device), int64(half+gap), int64(half), 2)
	})
}

func (m *GPUMemory) read(dst []byte, src drain.Region) {
	if m.isHost(src) {
		copy(dst, src.Host)
		return
	}
	bounce := m.reserve(len(dst))
	m.downloads = append(m.downloads, download{dst, bounce.Host})
	m.copy(bounce.Device, src.Device, len(dst))
}

func (m *GPUMemory) update(held []byte, word drain.Region, e entry) {
	switch reads, sets := e.op == abi.AtomicRead, e.op == abi.AtomicSet && held == nil; {
	case !reads && !sets:
		m.launch(held, word, e)
	case m.isHost(word):
		hostMemory{}.update(held, word, e)
	case reads && held == nil:
	case reads:
		m.read(held, word)
	case word.Bytes < 4:
		m.upload(word.Device, shm.BytesOf(&e.value)[:word.Bytes])
	case word.Bytes == 4:
		m.stores.Write32(hip.Ptr(word.Device), uint32(e.value))
		m.hasStores = true
	default:
		m.stores.Write64(hip.Ptr(word.Device), e.value)
		m.hasStores = true
	}
}

// launch has a kernel do the operation, since nothing else is atomic with the PE's own kernels.
func (m *GPUMemory) launch(held []byte, word drain.Region, e entry) {
	result := m.reserve(int(unsafe.Sizeof(e.value)))
	m.downloads = append(m.downloads, download{held, result.Host})
	m.kernel.Args.Result = result.Device
	m.kernel.Args.Call = abi.HostCall{
		Op: abi.HostAtomic, Mode: uint32(e.op), Word: word.Device, Bytes: word.Bytes, Value: e.value, Expected: e.expected, Fetches: 1,
	}
	m.launched = m.launched || word.Host != nil
	m.queue(func() error { return m.kernel.Launch(m.stream, 1) })
}

func (m *GPUMemory) sync() error {
	if m.submitGathered(); m.queued {
		m.err = cmp.Or(m.err, m.device.Sync(m.stream))
	}
	for _, a := range m.downloads {
		copy(a.dst, a.src)
	}
	m.used, m.downloads, m.queued, m.launched = 0, m.downloads[:0], false, false
	return m.err
}

// Reset waits for the queued calls, and forgets any that failed.
func (m *GPUMemory) Reset() {
	_ = m.sync()
	m.err = nil
}
