package bootstrap

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"os"
	"strings"
)

// introduction is a rank's payload in FromAllGather. Its strings are padded with zeros.
type introduction struct {
	Rank, Size uint32
	Machine    [64]byte
	Job        [32]byte
}

// FromAllGather makes an identity from the application's own all-gather, such as MPI's or PyTorch's.
// It calls allGather once, with the same length on every rank, and expects the payloads in rank order.
func FromAllGather(rank, size int, allGather func(mine []byte) ([][]byte, error)) (_ Identity, err error) {
	defer prefixError(&err)
	id := Identity{Rank: rank, Size: size, LocalRank: rank, Job: rand.Text(), Launcher: "all-gather"}
	if err := id.check(); err != nil {
		return Identity{}, err
	}
	if allGather == nil {
		return Identity{}, fmt.Errorf("the all-gather function is nil: pass one that spans all %d ranks", size)
	}
	mine := introduction{Rank: uint32(rank), Size: uint32(size)}
	copy(mine.Machine[:], machineID())
	copy(mine.Job[:], id.Job)
	payload, err := binary.Append(nil, binary.LittleEndian, mine)
	if err != nil {
		return Identity{}, err
	}
	replies, err := allGather(payload)
	if err != nil {
		return Identity{}, fmt.Errorf("the application's all-gather failed: %w", err)
	}
	if len(replies) != size {
		return Identity{}, fmt.Errorf("the all-gather returned %d entries for %d ranks: return one for each rank", len(replies), size)
	}
	for i, reply := range replies {
		theirs, err := mine.checkReply(i, reply)
		if err != nil {
			return Identity{}, err
		}
		if i == 0 {
			id.Job = unpadded(theirs.Job[:])
		}
	}
	return id, nil
}

func (mine introduction) checkReply(index int, reply []byte) (theirs introduction, err error) {
	n, err := binary.Decode(reply, binary.LittleEndian, &theirs)
	switch {
	case err != nil || n != len(reply):
		err = fmt.Errorf("the all-gather's entry %d has %d bytes, not %d: return each payload unchanged", index, len(reply), binary.Size(mine))
	case int(theirs.Rank) != index:
		err = fmt.Errorf("the all-gather's entry %d came from rank %d: give each process its own rank, and return entries in rank order", index, theirs.Rank)
	case theirs.Size != mine.Size:
		err = sizeMismatch(theirs.Rank, theirs.Size, mine.Rank, mine.Size)
	case theirs.Machine != mine.Machine:
		err = fmt.Errorf("rank %d is on machine %q but rank %d on %q: a job that spans machines is not supported: form one group on each",
			index, unpadded(theirs.Machine[:]), mine.Rank, unpadded(mine.Machine[:]))
	}
	return theirs, err
}

func unpadded(field []byte) string { return string(bytes.TrimRight(field, "\x00")) }

// machineID cannot fail, since a rank that skipped the all-gather would leave the others waiting in it.
func machineID() string {
	if bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id"); err == nil {
		return strings.TrimSpace(string(bootID))
	}
	name, _ := os.Hostname()
	return name
}
