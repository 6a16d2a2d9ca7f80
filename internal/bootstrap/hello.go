package bootstrap

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

const (
	helloMagic      = 0x6d656d6873656f6d // "moeshmem"
	protocolVersion = 1
)

// hello opens a link. Later protocol versions may only append to it.
type hello struct {
	Magic               uint64
	Job                 [sha256.Size]byte
	Version, Rank, Size uint32
}

func newHello(id Identity) hello {
	return hello{helloMagic, sha256.Sum256([]byte(id.Job)), protocolVersion, uint32(id.Rank), uint32(id.Size)}
}

func (h hello) packet() packet {
	data, _ := binary.Append(nil, binary.LittleEndian, h) // fails only on types of no fixed size
	return packet{kind: kindHello, data: data}
}

// parsePeer returns the hello in p, if it is well formed and from the same job as h.
func (h hello) parsePeer(p packet) (peer hello, ok bool) {
	_, err := binary.Decode(p.data, binary.LittleEndian, &peer)
	return peer, err == nil && p.kind == kindHello && peer.Magic == helloMagic && peer.Job == h.Job && peer.Rank < peer.Size
}

func (h hello) checkAgrees(peer hello) error {
	if peer.Version != h.Version {
		return fmt.Errorf("rank %d speaks protocol version %d but rank %d version %d: run one moeshmem release on all ranks",
			peer.Rank, peer.Version, h.Rank, h.Version)
	}
	if peer.Size != h.Size {
		return sizeMismatch(peer.Rank, peer.Size, h.Rank, h.Size)
	}
	return nil
}

func sizeMismatch(rank, size, otherRank, otherSize uint32) error {
	return fmt.Errorf("rank %d expects %d ranks but rank %d expects %d: give all the same job size", rank, size, otherRank, otherSize)
}
