package bootstrap

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// redialInterval spares the name server and rank 0's host while ranks wait for it.
	redialInterval = 50 * time.Millisecond
	// dialStagger is each address's start on the next, so that all ranks take the same network if they can.
	dialStagger = 50 * time.Millisecond
	lookupWait  = 2 * time.Second
	// notifyWait only matters once the peer has stopped reading and the socket's buffer is full.
	notifyWait = time.Second
	// noProbes turns TCP's keepalive off, which would end an idle link in an outage. Every wait has its own deadline.
	noProbes = -1
)

var errOtherToken = errors.New("it has another token")

// tcpTransport is a port on another machine. Both ends derive one key pair from the job's token and
// prove in a TLS handshake that they hold it, so the token is never sent and the rest is encrypted.
type tcpTransport struct {
	addresses []string // host:port; all lead to the one listener, if anywhere
	listener  net.Listener
	config    *tls.Config
	keyDigest [sha256.Size]byte
	once      bool // reach does not keep trying
	// wrongTokens counts the connections that had another token.
	wrongTokens *atomic.Int32
}

func newTCPTransport(token string, addresses ...string) tcpTransport {
	seed := sha256.Sum256([]byte("moeshmem key " + token))
	key := ed25519.NewKeyFromSeed(seed[:])
	public := key.Public().(ed25519.PublicKey)
	blank := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, _ := x509.CreateCertificate(nil, blank, blank, public, key) // fails only on a bad template
	return tcpTransport{addresses: addresses, keyDigest: sha256.Sum256(public), wrongTokens: new(atomic.Int32), config: &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // no authority vouches for the key: it is compared below
		VerifyConnection: func(state tls.ConnectionState) error {
			var theirs ed25519.PublicKey
			if len(state.PeerCertificates) > 0 {
				theirs, _ = state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
			}
			if !public.Equal(theirs) {
				return fmt.Errorf("%w (its fingerprint is %s, and this process's %s)",
					errOtherToken, fingerprint(sha256.Sum256(theirs)), fingerprint(sha256.Sum256(public)))
			}
			return nil
		},
	}}
}

// fingerprint tells tokens apart in errors. It shows less than the public key that it is made from.
func fingerprint(keyDigest [sha256.Size]byte) string { return fmt.Sprintf("%x", keyDigest[:4]) }

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

func listenOnAnyPort(host string) (net.Listener, error) {
	return (&net.ListenConfig{KeepAlive: noProbes}).Listen(context.Background(), "tcp", net.JoinHostPort(host, "0"))
}

// boundHost returns where to listen for those who dial host. That is everywhere if a name does not lead to
// one of this machine's networks from here, as when /etc/hosts gives the machine's own name to loopback.
func boundHost(host string) string {
	if host == "localhost" {
		return loopback
	}
	if _, err := netip.ParseAddr(host); err == nil || host == "" {
		return host
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupWait)
	defer cancel()
	own, _ := ownHosts()
	found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	slices.SortFunc(found, func(a, b netip.Addr) int { return a.Unmap().Compare(b.Unmap()) }) // IPv4 comes first
	for _, ip := range found {
		if text := ip.Unmap().String(); slices.Contains(own, text) {
			return text
		}
	}
	return ""
}

func (v tcpTransport) listen() (net.Listener, error) {
	if v.listener != nil {
		return v.listener, nil
	}
	host, port, err := net.SplitHostPort(v.addresses[0])
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(boundHost(host), port))
	if err != nil {
		return nil, fmt.Errorf("%w: set %s on all ranks to an address of rank 0's machine and a free port, as host:port", err, addressVariable)
	}
	return listener, nil
}

func (v tcpTransport) adopt(conn net.Conn) (link, error) {
	return &tcpLink{conn: tls.Server(conn, v.config), wrongTokens: v.wrongTokens}, nil
}

// reach tries all addresses at once, and prefers the earlier ones. It gives up early only if each leads to another job.
func (v tcpTransport) reach(ctx context.Context) (link, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		link *tcpLink
		err  error
	}
	attempts := make(chan attempt)
	for i, address := range v.addresses {
		go func() {
			if i > 0 && !v.once {
				pause(ctx, time.Duration(i)*dialStagger)
			}
			l, err := v.dial(ctx, address)
			attempts <- attempt{l, err}
		}()
	}
	var reached link
	var reasons []string
	var foreign []error
	for range v.addresses {
		switch a := <-attempts; {
		case a.err != nil:
			reasons = append(reasons, a.err.Error())
			if errors.Is(a.err, errOtherToken) {
				foreign = append(foreign, a.err)
			}
		case reached == nil:
			reached = a.link
			cancel()
		default:
			a.link.close()
		}
	}
	where := strings.Join(v.addresses, " or ")
	switch {
	case reached != nil:
		return reached, nil
	case len(foreign) == len(v.addresses):
		return nil, fmt.Errorf("a process listens at %s, but %w: give all ranks the same %s, or if it is another job's, another port in %s",
			where, foreign[0], jobVariable, addressVariable)
	}
	return nil, fmt.Errorf("nobody answers at %s: check that the rank runs there, that %s names its machine, and that no firewall is between (%s)",
		where, addressVariable, strings.Join(reasons, "; "))
}

func (v tcpTransport) dial(ctx context.Context, address string) (*tcpLink, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{KeepAlive: noProbes}, Config: v.config}
	for reason := error(nil); ; {
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err == nil {
			return &tcpLink{conn: conn.(*tls.Conn), wrongTokens: v.wrongTokens}, nil
		}
		// The previous try's error says more than a timeout does.
		if reason == nil || ctx.Err() == nil {
			reason = err
		}
		if v.once || errors.Is(err, errOtherToken) || !pause(ctx, redialInterval) {
			return nil, reason
		}
	}
}

// tcpLink puts four bytes of length before each packet. It carries no files.
type tcpLink struct {
	conn        *tls.Conn
	wrongTokens *atomic.Int32
}

// close skips TLS's close_notify, which could wait for the peer.
func (l *tcpLink) close() { _ = l.conn.NetConn().Close() }

func (l *tcpLink) process() string { return "at " + l.conn.RemoteAddr().String() }

func frame(packets ...packet) (frames []byte) {
	for _, p := range packets {
		frames = binary.LittleEndian.AppendUint32(frames, uint32(len(p.data)))
		frames = append(append(frames, p.kind), p.data...)
	}
	return frames
}

func (l *tcpLink) send(ctx context.Context, packets ...packet) error {
	_ = l.conn.SetWriteDeadline(time.Time{}) // clears the one that notify sets
	return interruptible(ctx, l.conn, func() error {
		_, err := l.conn.Write(frame(packets...))
		return err
	})
}

func (l *tcpLink) notify(kind byte, text string) {
	_ = l.conn.SetWriteDeadline(time.Now().Add(notifyWait))
	_, _ = l.conn.Write(frame(packet{kind: kind, data: []byte(text[:min(len(text), maxDataBytes)])}))
}

func (l *tcpLink) receive() (packet, error) {
	if err := l.conn.Handshake(); err != nil {
		// A rank with another token checks first, and sends an alert that rejects the key.
		if refusal, is := errors.AsType[*net.OpError](err); is && refusal.Op == "remote error" {
			l.wrongTokens.Add(1)
		}
		return packet{}, err
	}
	return readFrame(l.conn)
}

func readFrame(r io.Reader) (packet, error) {
	var header [5]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return packet{}, err
	}
	length := binary.LittleEndian.Uint32(header[:])
	if length > maxDataBytes {
		return packet{}, fmt.Errorf("a message of %d bytes is longer than any that is sent", length)
	}
	p := packet{kind: header[4], data: make([]byte, length)}
	if _, err := io.ReadFull(r, p.data); err != nil {
		return packet{}, err
	}
	return p, nil
}
