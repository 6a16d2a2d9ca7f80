package bootstrap

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"strings"
)

const allGatherLauncher = "all-gather"

// rankReport is a rank's first payload in FromAllGather. Its strings are padded with zeros.
type rankReport struct {
	Rank, Size uint32
	Host       [64]byte
	Job        [32]byte
}

// rootAddress is the second payload, in a job of several hosts. Only rank 0 fills it in.
type rootAddress struct {
	Failed bool
	Text   [1023]byte // addresses with commas between, or why there are none
}

// FromAllGather makes an identity from the application's own all-gather, such as MPI's or PyTorch's.
// It calls allGather once, or twice if the job has several hosts, with the same length on every rank,
// and expects the payloads in rank order. The identity must then go to Join, or to Forget.
func FromAllGather(rank, size int, allGather func(mine []byte) ([][]byte, error)) (_ Identity, err error) {
	defer prefixError(&err)
	id := Identity{Rank: rank, Size: size, LocalRank: rank, Job: rand.Text(), Launcher: allGatherLauncher}
	if err := id.check(); err != nil {
		return Identity{}, err
	}
	if allGather == nil {
		return Identity{}, fmt.Errorf("the all-gather function is nil: pass one that spans all %d ranks", size)
	}
	mine := rankReport{Rank: uint32(rank), Size: uint32(size)}
	copy(mine.Host[:], hostID())
	copy(mine.Job[:], id.Job)
	all, err := gatherFixed(size, mine, allGather)
	if err != nil {
		return Identity{}, err
	}
	severalHosts := false
	for i, theirs := range all {
		switch {
		case int(theirs.Rank) != i:
			return Identity{}, fmt.Errorf("the all-gather's entry %d came from rank %d: give each process its own rank, and return entries in rank order", i, theirs.Rank)
		case theirs.Size != mine.Size:
			return Identity{}, sizeMismatch(theirs.Rank, theirs.Size, mine.Rank, mine.Size)
		}
		severalHosts = severalHosts || theirs.Host != mine.Host
	}
	id.Job = unpadded(all[0].Job[:])
	if severalHosts {
		if err := id.shareAddress(allGather); err != nil {
			id.Forget()
			return Identity{}, err
		}
	}
	return id, nil
}

// shareAddress has rank 0 listen, and tell the others where.
func (id *Identity) shareAddress(allGather func(mine []byte) ([][]byte, error)) error {
	var mine rootAddress
	if id.Rank == 0 {
		text, err := id.listenAnywhere()
		if mine.Failed = err != nil; mine.Failed {
			text = err.Error()
		}
		copy(mine.Text[:], text)
	}
	all, err := gatherFixed(id.Size, mine, allGather)
	if err != nil {
		return err
	}
	text := unpadded(all[0].Text[:])
	if all[0].Failed || text == "" {
		return fmt.Errorf("rank 0 cannot listen: %s", text)
	}
	id.Address = text
	return nil
}

// listenAnywhere takes any free port, unless the user has chosen, and returns the addresses that may lead to it.
func (id *Identity) listenAnywhere() (string, error) {
	address := ":0"
	hosts, err := ownHosts()
	if chosen := os.Getenv(addressVariable); chosen != "" {
		address, err = parseAddress(addressVariable, chosen, "0")
		host, _, _ := net.SplitHostPort(address)
		hosts = []string{host}
	} else if len(hosts) == 1 {
		address = net.JoinHostPort(hosts[0], "0")
	}
	if err == nil {
		id.listener, err = tcpTransport{addresses: []string{address}}.listen()
	}
	if err != nil {
		return "", err
	}
	_, port, _ := net.SplitHostPort(id.listener.Addr().String())
	const most = 20 // so many of the longest addresses fit in a rootAddress
	hosts = hosts[:min(len(hosts), most)]
	for i, host := range hosts {
		hosts[i] = net.JoinHostPort(host, port)
	}
	return strings.Join(hosts, ","), nil
}

// gatherFixed passes a value of fixed size through the application's all-gather.
func gatherFixed[T any](size int, mine T, allGather func(mine []byte) ([][]byte, error)) ([]T, error) {
	payload, err := binary.Append(nil, binary.LittleEndian, mine)
	if err != nil {
		return nil, err
	}
	replies, err := allGather(payload)
	if err != nil {
		return nil, fmt.Errorf("the application's all-gather failed: %w", err)
	}
	if len(replies) != size {
		return nil, fmt.Errorf("the all-gather returned %d entries for %d ranks: return one for each rank", len(replies), size)
	}
	all := make([]T, size)
	for i, reply := range replies {
		if n, err := binary.Decode(reply, binary.LittleEndian, &all[i]); err != nil || n != len(reply) {
			return nil, fmt.Errorf("the all-gather's entry %d has %d bytes, not %d: return each payload unchanged", i, len(reply), len(payload))
		}
	}
	return all, nil
}

func unpadded(field []byte) string { return string(bytes.TrimRight(field, "\x00")) }
