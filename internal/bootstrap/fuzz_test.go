package bootstrap

import (
	"bytes"
	"encoding/binary"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// socketPair returns the ends of a connection that has no address.
func socketPair(t *testing.T) (ends [2]*net.UnixConn) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "pair")
		conn, err := net.FileConn(file)
		require.NoError(t, err)
		require.NoError(t, file.Close())
		t.Cleanup(func() { _ = conn.Close() })
		ends[i] = conn.(*net.UnixConn)
	}
	return ends
}

// receiving returns a connection on which the packets arrive, and then nothing more.
func receiving(t *testing.T, packets ...[]byte) *net.UnixConn {
	ends := socketPair(t)
	for _, p := range packets {
		_, err := ends[0].Write(p)
		require.NoError(t, err)
	}
	require.NoError(t, ends[0].CloseWrite())
	return ends[1]
}

// checkAsHello lets in only the exact hello of the job's other rank, with whatever a later version appends.
func checkAsHello(t *testing.T, data []byte) {
	root, member := newJoiner(Identity{Size: 2, Job: "fuzz"}, 0), newHello(Identity{Rank: 1, Size: 2, Job: "fuzz"})
	conn := receiving(t, data)
	peer, valid := readHello(t.Context(), root, conn)
	admitted := valid && root.checkPeer(newGroup(0, 2, long), peer) == nil
	proper := append([]byte{kindHello}, member.packet().data...)
	require.Equal(t, bytes.HasPrefix(data, proper), admitted)
	if token := proper[:1+8+32]; !bytes.HasPrefix(data, token) {
		require.False(t, valid, "a stray could fail the job")
		require.ErrorIs(t, conn.Close(), net.ErrClosed)
	}
}

// checkInAllGather has a peer send two packets and leave. Only entries may come out as messages.
func checkInAllGather(t *testing.T, first, second []byte) {
	isEntry := func(p []byte) bool { return len(p) > 0 && p[0] == kindEntry }
	for rank := range 2 {
		g := newGroup(rank, 2, long)
		l, err := unixTransport{uid: os.Geteuid()}.adopt(receiving(t, first, second))
		require.NoError(t, err)
		g.attach(1-rank, l)
		all, err := g.AllGather(t.Context(), Message{})
		require.NoError(t, g.Close())
		entry := first
		if rank == 0 && len(first) > 0 && first[0] == kindOverdue {
			entry = second
		}
		if !isEntry(entry) || rank == 1 && !isEntry(second) {
			require.Error(t, err)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, string(entry[1:]), string(all[1-rank].Data))
	}
}

// checkAsRankReport has rank 0 answer the application's all-gather, twice if it is on another host.
func checkAsRankReport(t *testing.T, first, second []byte) {
	var own [][]byte
	id, err := FromAllGather(1, 2, func(mine []byte) ([][]byte, error) {
		own = append(own, mine)
		return [][]byte{[][]byte{first, second}[len(own)-1], mine}, nil
	})
	if err == nil {
		const hostAt, jobAt = 8, 8 + 64
		require.Equal(t, append([]byte{0}, own[0][1:hostAt]...), first[:hostAt])
		require.Equal(t, string(bytes.TrimRight(first[jobAt:], "\x00")), id.Job)
		require.Equal(t, bytes.Equal(own[0][hostAt:jobAt], first[hostAt:jobAt]), id.Address == "")
	}
}

// checkAsStream reads frames until they end. Each must be just the bytes that made it.
func checkAsStream(t *testing.T, data []byte) {
	var packets []packet
	for stream := bytes.NewReader(data); ; {
		p, err := readFrame(stream)
		if err != nil {
			break
		}
		packets = append(packets, p)
	}
	require.True(t, bytes.HasPrefix(data, frame(packets...)))
}

func checkAsAddress(t *testing.T, text string) {
	for _, text := range []string{text, firstSlurmNode(text)} {
		if address, err := parseAddress("A", text, "7"); err == nil {
			require.NotContains(t, address, ",")
			again, err := parseAddress("A", address, "8")
			require.NoError(t, err)
			require.Equal(t, address, again)
		}
	}
}

// FuzzStartUp offers bytes as each thing that a starting process reads from outside.
func FuzzStartUp(f *testing.F) {
	entry := []byte{kindEntry, 'x'}
	for _, id := range []Identity{{Rank: 1, Size: 2, Job: "fuzz"}, {Rank: 2, Size: 3, Job: "fuzz"}, {Rank: 1, Size: 2, Job: "other"}} {
		f.Add(append([]byte{kindHello}, newHello(id).packet().data...), entry)
	}
	for _, first := range [][]byte{{}, entry, {kindOverdue}, {kindFailure, 'x'}} {
		f.Add(first, entry)
	}
	for _, assignments := range []string{ownVariables, torchVariables, mpiVariables, srunVariables} {
		f.Add([]byte(assignments), entry)
	}
	first := rankReport{Size: 2, Job: [32]byte{'j'}}
	copy(first.Host[:], hostID())
	payload, err := binary.Append(nil, binary.LittleEndian, first)
	require.NoError(f, err)
	f.Add(payload, entry)
	payload = bytes.Clone(payload)
	payload[8]++ // another host
	f.Add(payload, append([]byte("\x00host:7"), make([]byte, 1017)...))
	for _, text := range []string{"a:7", "[fe80::1%eth0]", "r[1-2]n[07,09],b", torchVariables + " WORLD_SIZE=8", "\xff\xff\xff\xff\x03"} {
		f.Add([]byte(text), entry)
	}
	f.Add(frame(packet{kind: kindEntry, data: entry}, packet{kind: kindOverdue}), entry)

	f.Fuzz(func(t *testing.T, first, second []byte) {
		// Both must fit in a socket's buffer, as nobody reads yet.
		first, second = first[:min(len(first), 4<<10)], second[:min(len(second), 4<<10)]
		checkAsHello(t, first)
		checkInAllGather(t, first, second)
		checkAsRankReport(t, first, second)
		checkAsStream(t, first)
		checkAsAddress(t, string(first))
		if id, found, err := fromAssignments(string(first)); found && err == nil {
			require.NoError(t, id.check())
			require.True(t, id.LocalRank >= 0 && id.LocalRank < id.Size, "%+v", id)
		}
	})
}
