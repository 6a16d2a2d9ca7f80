package sdma

import (
	"cmp"
	"unsafe"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/shm"
	"github.com/moeshmem/moeshmem/kernels"
)

// gpuMemory reaches a GPU's memory on one stream, through a pinned buffer.
// Host memory it reaches directly, except for what must be atomic with kernels.
type gpuMemory struct {
	device *hip.Device
	stream hip.Stream
	kernel hip.Call[abi.HostArgs]

	pinned   region
	used     uint64
	arrivals []arrival
	queued   bool // the stream has work
	launched bool // and some of it may be on host memory
	err      error
}

// arrival is data that the stream brings into the pinned buffer, and where it goes from there.
type arrival struct{ dst, src []byte }

func newGPUMemory(device *hip.Device) (*gpuMemory, error) {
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
	m := &gpuMemory{device: device, stream: stream, kernel: hip.NewCall[abi.HostArgs](kernel)}
	// To this kernel the one heap starts at zero, so that it takes any address. It has no peer, so any word will do for Masked.
	m.kernel.Args.Context = abi.Context{PEs: 1, Near: 1, Masked: uint64(at)}
	p, err := device.Register(memory)
	m.pinned = region{bytes: pinnedBytes, host: memory, device: uint64(p)}
	return m, err
}

// borrow returns a part of the pinned buffer, until the next sync.
func (m *gpuMemory) borrow(bytes int) region {
	const alignment = 16
	if m.used+uint64(bytes) > m.pinned.bytes {
		m.err = m.sync()
	}
	part, _ := regions{m.pinned}.find(m.used, uint64(bytes))
	m.used += (uint64(bytes) + alignment - 1) &^ (alignment - 1)
	return part
}

func (m *gpuMemory) queue(err error) { m.queued, m.err = true, cmp.Or(m.err, err) }

// isHost says whether the engine's own loads and stores reach r, and if so makes it their turn.
func (m *gpuMemory) isHost(r region) bool {
	if r.host != nil && m.launched {
		m.err = m.sync()
	}
	return r.host != nil
}

// The driver has the compute engine make a shorter plain copy to the GPU. That waits
// for this process's time slice, 2 ms while a kernel runs. A copy of two rows does not.
const leastUninlinedBytes = 32 << 10

func (m *gpuMemory) write(dst region, src []byte) {
	switch length := len(src); {
	case m.isHost(dst):
		copy(dst.host, src)
	case length >= leastUninlinedBytes || length == 1:
		m.upload(dst.device, src)
	default:
		m.uploadHalves(dst.device, src[:length&^1])
		if length%2 != 0 {
			m.uploadHalves(dst.device+uint64(length-2), src[length-2:])
		}
	}
}

func (m *gpuMemory) upload(dst uint64, src []byte) {
	through := m.borrow(len(src))
	copy(through.host, src)
	m.queue(m.device.Copy(m.stream, hip.Ptr(dst), hip.Ptr(through.device), int64(len(src))))
}

func (m *gpuMemory) uploadHalves(dst uint64, src []byte) {
	const gap = 256 // or the driver would make one row of them
	half := len(src) / 2
	through := m.borrow(len(src) + gap)
	copy(through.host, src[:half])
	copy(through.host[half+gap:], src[half:])
	m.queue(m.device.CopyRows(m.stream, hip.Ptr(dst), hip.Ptr(through.device), int64(half+gap), int64(half), 2))
}

func (m *gpuMemory) read(dst []byte, src region) {
	if m.isHost(src) {
		copy(dst, src.host)
		return
	}
	through := m.borrow(len(dst))
	m.arrivals = append(m.arrivals, arrival{dst, through.host})
	m.queue(m.device.Copy(m.stream, hip.Ptr(through.device), hip.Ptr(src.device), int64(len(dst))))
}

func (m *gpuMemory) update(held []byte, word region, e entry) {
	switch reads, sets := e.op == abi.AtomicRead, e.op == abi.AtomicSet && held == nil; {
	case !reads && !sets:
		m.launch(held, word, e)
	case m.isHost(word):
		hostMemory{}.update(held, word, e)
	case reads && held == nil:
	case reads:
		m.read(held, word)
	case word.bytes < 4:
		m.upload(word.device, shm.BytesOf(&e.value)[:word.bytes])
	case word.bytes == 4:
		m.queue(m.device.Write32(m.stream, hip.Ptr(word.device), uint32(e.value)))
	default:
		m.queue(m.device.Write64(m.stream, hip.Ptr(word.device), e.value))
	}
}

// launch has a kernel do the atomic: nothing else is atomic with the PE's own kernels.
func (m *gpuMemory) launch(held []byte, word region, e entry) {
	result := m.borrow(int(unsafe.Sizeof(e.value)))
	m.arrivals = append(m.arrivals, arrival{held, result.host})
	m.kernel.Args.Result = result.device
	m.kernel.Args.Call = abi.HostCall{
		Op: abi.HostAtomic, Mode: uint32(e.op), Word: word.device, Bytes: word.bytes, Value: e.value, Expected: e.expected, Fetches: 1,
	}
	m.launched = m.launched || word.host != nil
	m.queue(m.kernel.Launch(m.stream, 1))
}

func (m *gpuMemory) sync() error {
	if m.queued {
		m.err = cmp.Or(m.err, m.device.Sync(m.stream))
	}
	for _, a := range m.arrivals {
		copy(a.dst, a.src)
	}
	m.used, m.arrivals, m.queued, m.launched = 0, m.arrivals[:0], false, false
	return m.err
}
