package proxy

import (
	"encoding/json"
	"os"
	"sync"
	"time"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/netproxy"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
)

// Client is one job's use of NVIDIA's proxy process. All jobs of this process share one proxy for each GPU, but each
// has its own rings and memory there, and fails alone.
//
// The proxy cannot be a thread, which would deadlock: an application's call such as cudaFree waits for the kernel, the
// kernel waits for its packets, and the driver holds the thread's copies back until that call returns.
type Client struct {
	process *process
	session uint64
	failed  func(error)
	closed  chan struct{}
	close   func() error
}

// Open starts a GPU's proxy, unless it is running. The proxy ends with its last client, or with this process. If it
// ends sooner, or cannot run one of this client's packets, failed is called.
func Open(device *hip.Device, failed func(error)) (*Client, error) {
	c := &Client{failed: failed, closed: make(chan struct{})}
	c.close = sync.OnceValue(func() error {
		const timeout = 30 * time.Second
		close(c.closed)
		if c.process.detach(c) {
			return c.process.stop()
		}
		_, err := c.process.query(request{Method: methodClose, Session: c.session}, nil, timeout, nil)
		select {
		case <-c.process.exited: // its end has freed everything
			return nil
		default:
			return err
		}
	})
	if err := attach(c, device.UUID); err != nil {
		return nil, err
	}
	return c, nil
}

// Close has the proxy finish this client's packets and release its memory. Calls under way fail. It may be repeated.
func (c *Client) Close() error { return c.close() }

// AddRings has the proxy drain a PE's rings to its near PEs. The rings are of equal size, and fill file.
func (c *Client) AddRings(place drain.Place, file *os.File) error {
	return c.call(request{Method: methodAddRings, Place: place}, file)
}

// Record has the proxy add a PE's copies to the drain.Log that fills file.
func (c *Client) Record(place drain.Place, file *os.File) error {
	return c.call(request{Method: methodRecord, Place: place}, file)
}

// Counts is what the proxy has done for one PE's rings to its near PEs.
type Counts struct {
	// DriverCalls counts the calls that queued copies or stores.
	DriverCalls int
	// Batches counts the times that packets were gathered and queued.
	Batches int
	// MostRings is the most rings that one batch held.
	MostRings int
}

// TakeCounts returns a PE's counts since the last call.
func (c *Client) TakeCounts(place drain.Place) (counts Counts, err error) {
	answer, err := c.query(request{Method: methodTakeCounts, Place: place}, nil)
	if err == nil {
		err = json.Unmarshal(answer, &counts)
	}
	return counts, err
}

// RegisterHost lets packets name the shared memory in file, which producers see at base.
func (c *Client) RegisterHost(base hip.Ptr, file *os.File) error {
	return c.call(request{Method: methodRegisterHost, Base: uint64(base)}, file)
}

// RegisterDevice lets packets name a device allocation, which producers see at base.
func (c *Client) RegisterDevice(base hip.Ptr, bytes int64, handle hip.Handle) error {
	return c.call(request{Method: methodRegisterDevice, Base: uint64(base), Bytes: uint64(bytes), Handle: handle}, nil)
}

// RegisterDeviceFile is RegisterDevice for the memory of a hip.Range, which a network card can reach too.
func (c *Client) RegisterDeviceFile(base hip.Ptr, bytes int64, file *os.File) error {
	return c.call(request{Method: methodRegisterFile, Base: uint64(base), Bytes: uint64(bytes)}, file)
}

// Lock has the proxy hold a shm.Lock for as long as it may run this client's packets.
func (c *Client) Lock(file *os.File, offset int64) error {
	return c.call(request{Method: methodLock, Base: uint64(offset)}, file)
}

// UnregisterDevice undoes either, once the copies under way are done.
func (c *Client) UnregisterDevice(base hip.Ptr) error {
	return c.call(request{Method: methodUnregisterDevice, Base: uint64(base)}, nil)
}

func (c *Client) call(r request, file *os.File) error {
	_, err := c.query(r, file)
	return err
}

func (c *Client) query(r request, file *os.File) ([]byte, error) {
	// This allows for pinning gigabytes, and for a driver that starts cold.
	const timeout = 2 * time.Minute
	r.Session = c.session
	return c.process.query(r, file, timeout, c.closed)
}

// Network is a GPU's network proxy for one PE. It runs in the proxy process, for the reason given at Client.
type Network struct {
	client *Client
	place  drain.Place
}

// StartNetwork starts a network proxy for a heap that is already registered. file holds the memory of
// netproxy.NewRings, which producers see at rings. Its packets may also name device memory that is registered later.
func (c *Client) StartNetwork(place drain.Place, heap, rings hip.Ptr, file *os.File) (*Network, error) {
	return &Network{c, place}, c.call(request{Method: methodStartNetwork, Place: place, Base: uint64(rings), Heap: uint64(heap)}, file)
}

// Address returns what remote PEs pass to Connect.
func (n *Network) Address() ([]byte, error) {
	return n.client.query(request{Method: methodAddress, Place: n.place}, nil)
}

// Allow is that of netproxy.Transport.
func (n *Network) Allow(pe int, address []byte) error {
	return n.client.call(request{Method: methodAllow, Place: n.place, Peer: pe, Address: address}, nil)
}

// Report describes the links that are up.
func (n *Network) Report() (report netproxy.Report, err error) {
	answer, err := n.client.query(request{Method: methodReport, Place: n.place}, nil)
	if err == nil {
		err = json.Unmarshal(answer, &report)
	}
	return report, err
}

// Connect starts to connect to a remote PE. The State of its ring gives the outcome.
func (n *Network) Connect(pe int, address []byte) error {
	return n.client.call(request{Method: methodConnect, Place: n.place, Peer: pe, Address: address}, nil)
}

// Drop gives up on a remote PE, whose packets are discarded from now on.
func (n *Network) Drop(pe int) error {
	return n.client.call(request{Method: methodDrop, Place: n.place, Peer: pe}, nil)
}

// Renew is that of netproxy.Transport.
func (n *Network) Renew(pe int, term uint32) error {
	return n.client.call(request{Method: methodRenew, Place: n.place, Peer: pe, Term: term}, nil)
}
