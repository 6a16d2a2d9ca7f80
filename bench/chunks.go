package main

import (
	"bytes"
	"math/rand/v2"

	"github.com/moeshmem/moeshmem/internal/tools/workload"
	"github.com/moeshmem/moeshmem/shmem"
)

// A buffer is made and checked a chunk at a time, so the host holds no second copy of it, and Ctrl-C is soon seen.

const chunkBytes = 1 << 20

// contents returns what a buffer should hold from an offset on.
type contents func(at, length int64) []byte

// randomBytes returns contents that differ from chunk to chunk.
func randomBytes(seed uint64) contents {
	return func(at, length int64) []byte {
		data, key := make([]byte, length), seed+uint64(at/chunkBytes)
		_, _ = rand.NewChaCha8([32]byte{byte(key), byte(key >> 8), byte(key >> 16), byte(key >> 24)}).Read(data)
		return data
	}
}

func (j *job) inChunks(b shmem.Buffer, visit func(at int64, chunk shmem.Buffer) error) error {
	return workload.InChunks(j.ctx, int(b.Len()), chunkBytes, 1, func(at, bytes int) error {
		return visit(int64(at), b.Slice(int64(at), int64(bytes)))
	})
}

func (j *job) write(b shmem.Buffer, data contents) error {
	return j.inChunks(b, func(at int64, chunk shmem.Buffer) error {
		return j.pe.Copy(chunk, shmem.HostBuffer(data(at, chunk.Len())))
	})
}

// fill is PE.Fill that Ctrl-C can end, for a buffer's first touch, which is slow.
func (j *job) fill(b shmem.Buffer, value byte) error {
	return j.inChunks(b, func(_ int64, chunk shmem.Buffer) error { return j.pe.Fill(chunk, value) })
}

// sumOverChunks adds up what count finds in each chunk of b.
func (j *job) sumOverChunks(b shmem.Buffer, count func(at int64, got []byte) int64) (sum int64, err error) {
	got := make([]byte, min(chunkBytes, b.Len()))
	err = j.inChunks(b, func(at int64, chunk shmem.Buffer) error {
		err := j.pe.Copy(shmem.HostBuffer(got), chunk)
		sum += count(at, got[:chunk.Len()])
		return err
	})
	return sum, err
}

// differences counts the bytes of b that are not as wanted.
func (j *job) differences(b shmem.Buffer, wanted contents) (int64, error) {
	return j.sumOverChunks(b, func(at int64, got []byte) (wrong int64) {
		want := wanted(at, int64(len(got)))
		if bytes.Equal(got, want) {
			return 0
		}
		for i := range got {
			if got[i] != want[i] {
				wrong++
			}
		}
		return wrong
	})
}
