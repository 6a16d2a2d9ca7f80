package main

import (
	"cmp"
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	"github.com/moeshmem/moeshmem/internal/tools/peutil"
	"github.com/moeshmem/moeshmem/shmem"
)

// This file has the benchmarks between PEs 0 and 1, and that of the barrier. On a GPU a kernel makes the calls.

// pair is a PE's buffers for one size.
type pair struct {
	*job
	bytes int64
	// On a GPU, private is device memory even if the heap is on the host.
	symmetric, private, word shmem.Buffer
	data                     contents
	before                   counters
}

// eachSize returns a benchmark that runs body with random data in private, and poison in symmetric.
func eachSize(body func(p *pair) error) func(*job) error {
	return func(j *job) error {
		most, arena := slices.Max(j.sizes), peutil.Arena{PE: j.pe}
		symmetric, word, private := arena.Malloc(most), arena.Malloc(8), arena.Alloc(most)
		err := arena.Err
		for i := 0; err == nil && i < len(j.sizes); i++ {
			p := &pair{job: j, bytes: j.sizes[i], word: word, data: randomBytes(j.seed)}
			p.symmetric, p.private = symmetric.Slice(0, p.bytes), private.Slice(0, p.bytes)
			p.before, err = j.counters()
			err = cmp.Or(err, j.write(p.private, p.data), j.fill(p.symmetric, poison), j.pe.Fill(word, 0), j.pe.Barrier())
			if err == nil {
				err = body(p)
			}
		}
		return err
	}
}

const poison = 0xA5

// finish checks what a PE has received, and records the result.
func (p *pair) finish(r result, received shmem.Buffer, receives bool) (err error) {
	if err = p.pe.Barrier(); err == nil && receives {
		r.Wrong, err = p.differences(received, p.data)
	}
	r.Bytes = p.bytes
	return cmp.Or(err, p.record(r, p.before))
}

// transfers starts rounds of puts or gets, and waits once. On a GPU each of -workgroups
// moves a share, if their number divides the size.
func (p *pair) transfers(dst, src shmem.Buffer) func(int) error {
	op, call, workgroups := uint32(abi.ProbePut), p.pe.PutNBI, max(1, p.Exchange.Workgroups)
	if p.name == "get" {
		op, call = abi.ProbeGet, p.pe.GetNBI
	}
	if p.bytes%int64(workgroups) != 0 {
		workgroups = 1
	}
	return p.onFirst(func(rounds int) error {
		if p.kernels == nil {
			return cmp.Or(repeat(rounds, func() error { return call(dst, src, 1) }), p.pe.Quiet())
		}
		return cmp.Or(p.kernels.Launch("transfer", workgroups, abi.ProbeArgs{
			Dst: probe.At(dst), Src: probe.At(src), Bytes: uint64(p.bytes) / uint64(workgroups),
			Rounds: uint32(rounds), Group: abi.ProbeTiled, Op: op, PE: 1,
		}), p.pe.Quiet())
	})
}

// bandwidth times PE 0's puts to PE 1, or its gets from there, beside a plain copy of the same memory.
func bandwidth(p *pair) error {
	var r result
	theirs, err := p.pe.Ptr(p.symmetric, 1)
	dst, src, plainDst, plainSrc, receiver := p.symmetric, p.private, theirs, p.private, 1
	if p.name == "get" {
		dst, src, plainDst, plainSrc, receiver = src, dst, plainSrc, plainDst, 0
		err = cmp.Or(err, p.pe.Copy(p.symmetric, p.private), p.pe.Barrier())
	}
	// There is no plain copy, and so no floor, if PE 1 is remote.
	if err == nil && p.pe.Machines()[0].Size > 1 {
		r.FloorUS, err = p.time(p.onFirst(func(rounds int) error { return p.plainCopies(rounds, plainDst, plainSrc) }))
	}
	if err = cmp.Or(err, p.pe.Fill(dst, poison), p.pe.Barrier()); err == nil {
		r.US, err = p.time(p.transfers(dst, src))
	}
	if err != nil {
		return err
	}
	return p.finish(r, dst, p.me == receiver)
}

func signalLatency(p *pair) error {
	var count uint64
	roundTrip, err := p.time(func(rounds int) error {
		from := count
		if count += uint64(rounds); p.me > 1 {
			return nil
		}
		return cmp.Or(p.pingPong(from, rounds), p.pe.Quiet())
	})
	if err != nil {
		return err
	}
	return p.finish(result{US: roundTrip / 2}, p.symmetric, p.me <= 1)
}

func (p *pair) pingPong(count uint64, rounds int) error {
	other := 1 - p.me
	if p.kernels != nil {
		return p.kernels.Launch("ping_pong", 1, abi.ProbeArgs{
			Dst: probe.At(p.symmetric), Src: probe.At(p.private), Word: probe.At(p.word),
			Bytes: uint64(p.bytes), Value: count, Rounds: uint32(rounds), PE: uint32(other),
		})
	}
	send := func() error {
		return p.pe.PutSignalNBI(p.symmetric, p.private, shmem.Signal{Word: p.word, Value: count}, other)
	}
	await := func() error {
		_, err := p.pe.WaitUntil(p.word, shmem.Equal, count)
		return err
	}
	return repeat(rounds, func() error {
		if count++; p.me == 0 {
			return cmp.Or(send(), await())
		}
		return cmp.Or(await(), send())
	})
}

// overlap gives each round a put, and arithmetic that takes about as long. It reports the time of both together.
func overlap(p *pair) error {
	const trialSteps = 256
	putUS, err := p.time(p.rounds(true, 0))
	trialUS, trialErr := p.time(p.rounds(false, trialSteps))
	if err = cmp.Or(err, trialErr); err != nil {
		return err
	}
	steps := int(max(1, 1.1*trialSteps*putUS/trialUS))
	aloneUS, err := p.time(p.rounds(false, steps))
	if err = cmp.Or(err, p.pe.Fill(p.symmetric, poison), p.pe.Barrier()); err != nil {
		return err
	}
	bothUS, err := p.time(p.rounds(true, steps))
	if err != nil {
		return err
	}
	return p.finish(result{US: bothUS, Kept: aloneUS / bothUS}, p.symmetric, p.me == 1)
}

// rounds has PE 0, or one workgroup on it, start a put and then compute.
func (p *pair) rounds(puts bool, steps int) func(int) error {
	src := p.private
	if !puts {
		src = shmem.Buffer{}
	}
	return p.onFirst(func(rounds int) error {
		if p.kernels != nil {
			return cmp.Or(p.kernels.Launch("overlap", 1, abi.ProbeArgs{
				Dst: probe.At(p.symmetric), Src: probe.At(src), Result: probe.At(p.word),
				Bytes: uint64(src.Len()), Value: uint64(steps), Rounds: uint32(rounds), PE: 1,
			}), p.pe.Quiet())
		}
		return cmp.Or(repeat(rounds, func() error {
			err := p.pe.PutNBI(p.symmetric, src, 1)
			p.compute(32 * steps)
			return err
		}), p.pe.Quiet())
	})
}

func barrierLatency(j *job) error {
	us, err := j.time(func(rounds int) error {
		if j.kernels == nil {
			return repeat(rounds, j.pe.Barrier)
		}
		return cmp.Or(j.kernels.Launch("barrier", 1, abi.ProbeArgs{Rounds: uint32(rounds)}), j.pe.Quiet())
	})
	var early int64
	if err == nil {
		early, err = j.earlyExits()
	}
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
