package proxy

import (
	"encoding/json"
	"os"
	"sync"
	"time"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
)

// Proxy is one job's use of NVIDIA's proxy: a child process that reads the rings and drives the copy engines.
// All jobs of this process share one for each GPU, but each has its own rings and memory there, and fails alone.
//
// A thread would not do. While the application is in a call such as cudaFree, that call
// waits for the kernel, the kernel for its packets, and the thread's copies for that call.
type Client struct {
	process *process
	session uint64
	failed  func(error)
	closed  chan struct{}
	close   func() error
}

// OpenProxy starts the proxy of a GPU, unless it runs already. It ends with its last user, or with
// this process. If it ends sooner, or meets a packet of this user's that it cannot run, failed is called.
func Open(device *hip.Device, failed func(error)) (*Client, error) {
	p := &Client{failed: failed, closed: make(chan struct{})}
	p.close = sync.OnceValue(func() error {
		const timeout = 30 * time.Second
		close(p.closed)
		if p.process.detach(p) {
			return p.process.stop()
		}
		_, err := p.process.query(request{Method: methodClose, Session: p.session}, nil, timeout, nil)
		if p.process.hasExited() { // which has let go of everything
			return nil
		}
		return err
	})
	if err := attach(p, device.UUID); err != nil {
		return nil, err
	}
	return p, nil
}

// Close has the proxy finish this user's packets and let go of its memory. It ends the calls under way, and may be repeated.
func (p *Client) Close() error { return p.close() }

// AddRings has the proxy drain a PE's rings to the PEs of its machine. They are of equal size, and fill file.
func (p *Client) AddRings(place drain.Place, file *os.File) error {
	return p.call(request{Method: methodAddRings, Place: place}, file)
}

// Record has the proxy note a PE's copies in the Log that fills file.
func (p *Client) Record(place drain.Place, file *os.File) error {
	return p.call(request{Method: methodRecord, Place: place}, file)
}

// Counts is what the proxy has done for one PE's rings to the PEs of its machine.
type Counts struct {
	// DriverCalls counts those that queued copies or stores.
	DriverCalls int
	// Batches counts the times that packets were gathered and queued.
	Batches int
	// MostRings is the most rings that one batch held.
	MostRings int
}

// TakeCounts returns a PE's counts since the last call.
func (p *Client) TakeCounts(place drain.Place) (counts Counts, err error) {
	answer, err := p.query(request{Method: methodTakeCounts, Place: place}, nil)
	if err == nil {
		err = json.Unmarshal(answer, &counts)
	}
	return counts, err
}

// RegisterHost lets packets name the shared memory in file, which producers see at base.
func (p *Client) RegisterHost(base hip.Ptr, file *os.File) error {
	return p.call(request{Method: methodRegisterHost, Base: uint64(base)}, file)
}

// RegisterDevice lets packets name a device allocation, which producers see at base.
func (p *Client) RegisterDevice(base hip.Ptr, bytes int64, handle hip.Handle) error {
	return p.call(request{Method: methodRegisterDevice, Base: uint64(base), Bytes: uint64(bytes), Handle: handle}, nil)
}

// UnregisterDevice undoes RegisterDevice, once the copies under way are done.
func (p *Client) UnregisterDevice(base hip.Ptr) error {
	return p.call(request{Method: methodUnregisterDevice, Base: uint64(base)}, nil)
}

func (p *Client) call(r request, file *os.File) error {
	_, err := p.query(r, file)
	return err
}

func (p *Client) query(r request, file *os.File) ([]byte, error) {
	// This allows for pinning gigabytes, and for a driver that starts cold.
	const timeout = 2 * time.Minute
	r.Session = p.session
	return p.process.query(r, file, timeout, p.closed)
}
