package sdma

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/moeshmem/moeshmem/hip"
)

// request is one message to the proxy process. A file may travel with it.
type request struct {
	Serial uint64
	Tenant uint64 // which Proxy asks
	Verb   string
	Base   uint64
	Bytes  uint64
	Handle hip.Handle

	Place Place
	Heap  uint64
	Peer  int
	Card  []byte
}

// reply answers the request of its Serial. With none, it says that a tenant is no longer served, and why.
type reply struct {
	Serial uint64
	Tenant uint64
	Error  string
	Answer []byte
}

const (
	verbRings  = "rings"
	verbHost   = "host"
	verbDevice = "device"
	verbForget = "forget"
	verbRecord = "record"
	verbCounts = "counts"
	verbLeave  = "leave"

	verbNetwork = "network"
	verbCard    = "card"
	verbConnect = "connect"
	verbDrop    = "drop"

	// longestMessage has room for a card.
	longestMessage = 128 << 10
)

// socketOf takes over file.
func socketOf(file *os.File) (*net.UnixConn, error) {
	defer func() { _ = file.Close() }()
	connection, err := net.FileConn(file)
	if err != nil {
		return nil, fmt.Errorf("sdma: opening the proxy's socket: %w", err)
	}
	socket, ok := connection.(*net.UnixConn)
	if !ok {
		return nil, errors.New("sdma: the proxy's socket is not a Unix socket")
	}
	return socket, nil
}
