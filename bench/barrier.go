package main

import (
	"cmp"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	"github.com/moeshmem/moeshmem/shmem"
)

func barrierLatency(j *job) error {
	us, err := j.time(func(rounds int) error {
		if j.kernels == nil {
			return repeat(rounds, j.pe.Barrier)
		}
		return cmp.Or(j.kernels.Launch("barrier", 1, abi.ProbeArgs{Rounds: uint32(rounds)}), j.pe.Quiet())
	})
	if err != nil {
		return err
	}
	early, err := j.earlyExits()
	if err != nil {
		return err
	}
	return j.record(result{US: us, Wrong: early}, counters{})
}

// earlyExits has each PE add to a word on all before every barrier, and counts
// the barriers that it left with an add still missing.
func (j *job) earlyExits() (early int64, err error) {
	words, err := j.pe.Calloc(16)
	if err != nil {
		return 0, err
	}
	if j.kernels != nil {
		found := []int64{0}
		err = j.kernels.Launch("barrier", 1, abi.ProbeArgs{Word: probe.At(words), Result: probe.At(words) + 8, Rounds: uint32(j.rounds)})
		err = cmp.Or(err, j.pe.Quiet(), j.pe.Copy(shmem.HostBuffer(found), words.Slice(8, 8)))
		return found[0], err
	}
	for round := 1; err == nil && round <= j.rounds; round++ {
		for peer := 0; err == nil && peer < j.pe.Size(); peer++ {
			_, err = j.pe.AtomicFetchAdd(words, 1, peer)
		}
		err = cmp.Or(err, j.pe.Barrier())
		if adds, _ := j.pe.AtomicFetchAdd(words, 0, j.me); adds < uint64(round*j.pe.Size()) {
			early++
		}
	}
	return early, err
}
