package main

import (
	"bytes"
	"context"
	"math/rand/v2"

	"github.com/moeshmem/moeshmem/shmem"
)

// A buffer is made and checked a piece at a time, so the host holds no second copy of it, and Ctrl-C is soon seen.

const pieceBytes = 1 << 20

// contents returns what a buffer should hold from an offset on.
type contents func(at, length int64) []byte

// randomBytes differ from piece to piece.
func randomBytes(seed uint64) contents {
	return func(at, length int64) []byte {
		data, key := make([]byte, length), seed+uint64(at/pieceBytes)
		_, _ = rand.NewChaCha8([32]byte{byte(key), byte(key >> 8), byte(key >> 16), byte(key >> 24)}).Read(data)
		return data
	}
}

func (j *job) inPieces(b shmem.Buffer, visit func(at int64, piece shmem.Buffer) error) (err error) {
	for at := int64(0); err == nil && at < b.Len(); at += pieceBytes {
		if err = context.Cause(j.ctx); err == nil {
			err = visit(at, b.Slice(at, min(pieceBytes, b.Len()-at)))
		}
	}
	return err
}

func (j *job) write(b shmem.Buffer, data contents) error {
	return j.inPieces(b, func(at int64, piece shmem.Buffer) error {
		return j.pe.Copy(piece, shmem.HostBuffer(data(at, piece.Len())))
	})
}

// fill is for a buffer's first touch, which is slow.
func (j *job) fill(b shmem.Buffer, value byte) error {
	return j.inPieces(b, func(_ int64, piece shmem.Buffer) error { return j.pe.Fill(piece, value) })
}

// sumOverPieces adds up what count finds in each piece of b.
func (j *job) sumOverPieces(b shmem.Buffer, count func(at int64, got []byte) int64) (sum int64, err error) {
	got := make([]byte, min(pieceBytes, b.Len()))
	err = j.inPieces(b, func(at int64, piece shmem.Buffer) error {
		err := j.pe.Copy(shmem.HostBuffer(got), piece)
		sum += count(at, got[:piece.Len()])
		return err
	})
	return sum, err
}

// differences counts the bytes of b that are not as wanted.
func (j *job) differences(b shmem.Buffer, wanted contents) (int64, error) {
	return j.sumOverPieces(b, func(at int64, got []byte) (wrong int64) {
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
