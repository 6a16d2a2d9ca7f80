package proxy

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/moeshmem/moeshmem/hip"
	"github.com/moeshmem/moeshmem/internal/proxy/drain"
)

// request is one message to the proxy process. A file may travel with it.
type request struct {
	Serial  uint64
	Session uint64 // which Client asks
	Method  string
	Base    uint64
	Bytes   uint64
	Handle  hip.Handle

	Place   drain.Place
	Heap    uint64
	Peer    int
	Address []byte
	Term    uint32
}

// reply answers the request with its Serial. A reply with Serial 0 says that a session has failed, and why.
type reply struct {
	Serial  uint64
	Session uint64
	Error   string
	Answer  []byte
}

const (
	methodAddRings         = "rings"
	methodRegisterHost     = "host"
	methodRegisterDevice   = "device"
	methodUnregisterDevice = "unregister"
	methodRegisterFile     = "device-file"
	methodLock             = "lock"
	methodRecord           = "record"
	methodTakeCounts       = "counts"
	methodClose            = "close"

	methodStartNetwork = "network"
	methodAddress      = "address"
	methodAllow        = "allow"
	methodReport       = "report"
	methodConnect      = "connect"
	methodDrop         = "drop"
	methodRenew        = "renew"

	// longestMessage has room for a PE's network address.
	longestMessage = 128 << 10
)

// socketOf turns file into a socket, and closes file.
func socketOf(file *os.File) (*net.UnixConn, error) {
	defer func() { _ = file.Close() }()
	connection, err := net.FileConn(file)
	if err != nil {
		return nil, fmt.Errorf("proxy: opening the proxy's socket: %w", err)
	}
	socket, ok := connection.(*net.UnixConn)
	if !ok {
		return nil, errors.New("proxy: the proxy's socket is not a Unix socket")
	}
	return socket, nil
}
