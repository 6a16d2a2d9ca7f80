package main

import (
	"cmp"
	"slices"

	"github.com/moeshmem/moeshmem/internal/abi"
	"github.com/moeshmem/moeshmem/internal/testing/probe"
	"github.com/moeshmem/moeshmem/shmem"
)

// The benchmarks between PEs 0 and 1. On a GPU a kernel makes the calls.

// link is the memory for one size.
type link struct {
	*job
	bytes int64
	// remote is symmetric. local is private, so on a GPU it is device memory wherever the heap is.
	remote, local, word shmem.Buffer
	data                contents
	before              mark
}

// eachSize runs body with random data in local, and poison in remote.
func (j *job) eachSize(body func(l *link) error) error {
	most := slices.Max(j.sizes)
	remote, remoteErr := j.pe.Malloc(most)
	word, wordErr := j.pe.Malloc(8)
	local, err := j.pe.Alloc(most)
	if err = cmp.Or(remoteErr, wordErr, err); err != nil {
		return err
	}
	for _, bytes := range j.sizes {
		l := &link{job: j, bytes: bytes, remote: remote.Slice(0, bytes), local: local.Slice(0, bytes), word: word, data: randomBytes(j.seed)}
		l.before, err = j.mark()
		err = cmp.Or(err, j.write(l.local, l.data), j.fill(l.remote, poison), j.pe.Fill(word, 0), j.pe.Barrier())
		if err == nil {
			err = body(l)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const poison = 0xA5

// finish checks what a PE has received, and records the result.
func (l *link) finish(r result, received shmem.Buffer, receives bool) (err error) {
	if err = l.pe.Barrier(); err == nil && receives {
		r.Wrong, err = l.differences(received, l.data)
	}
	r.Bytes = l.bytes
	return cmp.Or(err, l.record(r, l.before))
}

// copyTime times PE 0's plain copy: the driver's own, on a GPU. Between machines there is none.
func (l *link) copyTime(dst, src shmem.Buffer) (float64, error) {
	if l.pe.Machines()[0].Size == 1 {
		return 0, nil
	}
	return l.time(l.onFirst(func(rounds int) error { return l.plainCopies(rounds, dst, src) }))
}

// transfers starts rounds of puts or gets, and waits once. A kernel's -workgroups
// each take a share, if they divide the size.
func (l *link) transfers(op uint32, dst, src shmem.Buffer) func(int) error {
	call, workgroups := l.pe.PutNBI, max(1, l.Exchange.Workgroups)
	if op == abi.ProbeGet {
		call = l.pe.GetNBI
	}
	if l.bytes%int64(workgroups) != 0 {
		workgroups = 1
	}
	return l.onFirst(func(rounds int) error {
		if l.kernels == nil {
			return cmp.Or(repeat(rounds, func() error { return call(dst, src, 1) }), l.pe.Quiet())
		}
		return cmp.Or(l.kernels.Launch("transfer", workgroups, abi.ProbeArgs{
			Dst: probe.At(dst), Src: probe.At(src), Bytes: uint64(l.bytes) / uint64(workgroups),
			Rounds: uint32(rounds), Group: abi.ProbeTiled, Op: op, PE: 1,
		}), l.pe.Quiet())
	})
}

func putBandwidth(j *job) error {
	return j.eachSize(func(l *link) (err error) {
		var r result
		theirs, err := j.pe.Ptr(l.remote, 1)
		if err == nil {
			r.FloorUS, err = l.copyTime(theirs, l.local)
		}
		if err = cmp.Or(err, j.pe.Fill(l.remote, poison), j.pe.Barrier()); err == nil {
			r.US, err = j.time(l.transfers(abi.ProbePut, l.remote, l.local))
		}
		if err != nil {
			return err
		}
		return l.finish(r, l.remote, j.me == 1)
	})
}

func getBandwidth(j *job) error {
	return j.eachSize(func(l *link) (err error) {
		var r result
		theirs, err := j.pe.Ptr(l.remote, 1)
		if err = cmp.Or(err, j.pe.Copy(l.remote, l.local), j.pe.Barrier()); err == nil {
			r.FloorUS, err = l.copyTime(l.local, theirs)
		}
		if err = cmp.Or(err, j.pe.Fill(l.local, poison)); err == nil {
			r.US, err = j.time(l.transfers(abi.ProbeGet, l.local, l.remote))
		}
		if err != nil {
			return err
		}
		return l.finish(r, l.local, j.me == 0)
	})
}

func signalLatency(j *job) error {
	return j.eachSize(func(l *link) error {
		var count uint64
		roundTrip, err := j.time(func(rounds int) error {
			from := count
			if count += uint64(rounds); j.me > 1 {
				return nil
			}
			return cmp.Or(l.pingPong(from, rounds), j.pe.Quiet())
		})
		if err != nil {
			return err
		}
		return l.finish(result{US: roundTrip / 2}, l.remote, j.me <= 1)
	})
}

func (l *link) pingPong(count uint64, rounds int) error {
	other := 1 - l.me
	if l.kernels != nil {
		return l.kernels.Launch("ping_pong", 1, abi.ProbeArgs{
			Dst: probe.At(l.remote), Src: probe.At(l.local), Word: probe.At(l.word),
			Bytes: uint64(l.bytes), Value: count, Rounds: uint32(rounds), PE: uint32(other),
		})
	}
	send := func() error {
		return l.pe.PutSignalNBI(l.remote, l.local, shmem.Signal{Word: l.word, Value: count}, other)
	}
	await := func() error {
		_, err := l.pe.WaitUntil(l.word, shmem.Equal, count)
		return err
	}
	return repeat(rounds, func() error {
		if count++; l.me == 0 {
			return cmp.Or(send(), await())
		}
		return cmp.Or(await(), send())
	})
}

// overlap gives each round a put and about as long of arithmetic. Its time is that of both together.
func overlap(j *job) error {
	return j.eachSize(func(l *link) error {
		const trialSteps = 256
		putUS, err := j.time(l.rounds(true, 0))
		trialUS, trialErr := j.time(l.rounds(false, trialSteps))
		if err = cmp.Or(err, trialErr); err != nil {
			return err
		}
		steps := int(max(1, 1.1*trialSteps*putUS/trialUS))
		aloneUS, err := j.time(l.rounds(false, steps))
		if err = cmp.Or(err, j.pe.Fill(l.remote, poison), j.pe.Barrier()); err != nil {
			return err
		}
		bothUS, err := j.time(l.rounds(true, steps))
		if err != nil {
			return err
		}
		return l.finish(result{US: bothUS, Kept: aloneUS / bothUS}, l.remote, j.me == 1)
	})
}

// rounds has PE 0, or one workgroup on it, start a put and then compute.
func (l *link) rounds(puts bool, steps int) func(int) error {
	src := l.local
	if !puts {
		src = shmem.Buffer{}
	}
	return l.onFirst(func(rounds int) error {
		if l.kernels != nil {
			return cmp.Or(l.kernels.Launch("overlap", 1, abi.ProbeArgs{
				Dst: probe.At(l.remote), Src: probe.At(src), Result: probe.At(l.word),
				Bytes: uint64(src.Len()), Value: uint64(steps), Rounds: uint32(rounds), PE: 1,
			}), l.pe.Quiet())
		}
		return cmp.Or(repeat(rounds, func() error {
			err := l.pe.PutNBI(l.remote, src, 1)
			l.compute(32 * steps)
			return err
		}), l.pe.Quiet())
	})
}
