package endpoint

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/shm"
)

// asyncReader reads a GPU's memory while kernels run. It copies to pinned memory on a stream of its
// own, which takes no multiprocessor. It polls where it might synchronise: that gives it a
// deadline, and does not spoil a graph that another thread is capturing.
type asyncReader struct {
	device *hip.Device
	pinned Span // a count of finished copies, and then their buffer

	mu     sync.Mutex
	stream hip.Stream // made on first use, as it takes a hardware queue
	copies uint64
}

const (
	asyncReadHeader  = 64
	asyncReadBytes   = 32 << 10
	asyncReadTimeout = 2 * time.Second
)

func (n *Node) newAsyncReader(device *hip.Device) (*asyncReader, error) {
	file, err := shm.Create("asyncReader", asyncReadHeader+asyncReadBytes)
	if err != nil {
		return nil, err
	}
	p := &asyncReader{device: device}
	p.pinned, err = n.mapFile(file, device)
	n.onClose(p.close)
	return p, errors.Join(err, file.Close())
}

func (p *asyncReader) close() error {
	if p.stream == 0 {
		return nil
	}
	return errors.Join(p.device.Sync(p.stream), p.device.DestroyStream(p.stream))
}

func (p *asyncReader) open() (err error) {
	if p.stream == 0 {
		p.stream, err = p.device.NewStream()
	}
	return err
}

// store starts to set a word, whatever kernels are running.
func (p *asyncReader) store(word hip.Ptr, value uint64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.open(); err != nil {
		return err
	}
	return p.device.Write64(p.stream, word, value)
}

func (p *asyncReader) read(dst []byte, src hip.Ptr) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.open(); err != nil {
		return err
	}
	for piece := range slices.Chunk(dst, asyncReadBytes) {
		if err := p.fetch(src, len(piece)); err != nil {
			return err
		}
		src += hip.Ptr(copy(piece, p.pinned.Host[asyncReadHeader:]))
	}
	return nil
}

func (p *asyncReader) fetch(src hip.Ptr, bytes int) error {
	const nap = 20 * time.Microsecond
	p.copies++
	at := hip.Ptr(p.pinned.Device)
	if err := errors.Join(p.device.Copy(p.stream, at+asyncReadHeader, src, int64(bytes)), p.device.Write64(p.stream, at, p.copies)); err != nil {
		return err
	}
	// Pairs with the stream's write.
	for start := time.Now(); shm.At[atomic.Uint64](p.pinned.Host).Load() != p.copies; time.Sleep(nap) {
		if time.Since(start) > asyncReadTimeout {
			return fmt.Errorf("shmem: GPU %d did not copy its counters within %v: try again", p.device.Ordinal, asyncReadTimeout)
		}
	}
	return nil
}

// Peek implements Observer.
func (g *GPU) Peek(words []uint32, from Span) error {
	return g.asyncReader.read(shm.Bytes(words), hip.Ptr(from.Device))
}
