package shmem_test

import (
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/control"
	"github.com/moeshmem/moeshmem/internal/endpoint"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestAWaitDoesNotHoldUpOtherGoroutines(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Config.Timeout = 5 * time.Second
		target.Run(t, 1, func(pe *shmem.PE) {
			word, waited := Must(pe.Calloc(8))(t), make(chan error)
			go func() { waited <- errorOf(pe.WaitUntil(word, shmem.Equal, 1)) }()
			time.Sleep(50 * time.Millisecond)
			require.NoError(t, pe.PutSignal(shmem.Buffer{}, shmem.Buffer{}, shmem.Signal{Word: word, Value: 1}, 0))
			require.NoError(t, <-waited)
		})
	})
}

// aWhile is longer than a death or an interrupt takes to end a wait, on an idle machine.
const aWhile = time.Second

func patient(target Target) Target {
	target.Config.Timeout = time.Hour
	return target
}

func (m member) signal(word shmem.Buffer, value uint64, pe int) {
	m.ok(m.PutSignal(shmem.Buffer{}, shmem.Buffer{}, shmem.Signal{Word: word, Value: value}, pe))
}

// sleepUntil is a wait that the library knows nothing of.
func (m member) sleepUntil(word shmem.Buffer, value uint64) {
	for Read[uint64](m.t, m.PE, word)[0] < value {
		time.Sleep(5 * time.Millisecond)
	}
}

// waitsForAWord are the ways to wait until a word is at least 1.
func (m member) waitsForAWord(word shmem.Buffer) []func() error {
	return []func() error{
		func() error { return errorOf(m.WaitUntil(word, shmem.GreaterEqual, 1)) },
		func() error {
			return shmem.WaitAll(m.PE, shmem.Condition[uint64]{Words: word, Comparison: shmem.GreaterEqual, Values: []uint64{1}})
		},
		func() error {
			return errors.Join(m.WaitUntilOnStream(m.Stream(), word, shmem.GreaterEqual, 1), m.Quiet())
		},
	}
}

// PE 1 is late for every call, and so is the first that PE 0 misses.
func TestAPEWhoseProcessEndsIsNamedBeforeTheDeadline(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.NeedsAClock(t)
		patient(target).RunProcesses(t, 3, func(pe *shmem.PE) {
			m, word, pair := member{PE: pe, t: t}, Must(pe.Calloc(8))(t), shmem.Team{Stride: 1, Size: 2}
			m.ok(pe.Barrier())
			switch pe.Rank() {
			case 2:
				os.Exit(0)
			case 1:
				time.Sleep(aWhile)
				m.ok(pe.TeamBarrier(pair))
				m.sleepUntil(word, 1)
				m.ok(pe.Mask())
				time.Sleep(aWhile)
				m.signal(word, 1, 0)
				return
			}
			m.ok(pe.TeamBarrier(pair))
			for i, call := range append(m.waitsForAWord(word), func() error { return pe.TeamBarrier(pe.World()) }, pe.Barrier, func() error { return pe.Mask() }) {
				err := call()
				var timeout *shmem.TimeoutError
				require.ErrorAs(t, err, &timeout, "call %d", i)
				require.Equal(t, 2, timeout.Peer, "call %d: %v", i, err)
				require.ErrorContains(t, err, "the process of PE 2 has ended", "call %d", i)
			}
			masked := make(chan error)
			go func() { masked <- pe.Mask(2) }()
			time.Sleep(aWhile)
			m.signal(word, 1, 1)
			m.ok(<-masked)
			for _, wait := range m.waitsForAWord(word)[2:] {
				m.ok(wait())
			}
		})
	})
}

func TestTimeSpentStoppedDoesNotCount(t *testing.T) {
	const timeout = 3 * time.Second
	Each(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		t.Parallel()
		target.NeedsAClock(t)
		target.RunProcesses(t, 2, func(pe *shmem.PE) {
			m, word := member{PE: pe, t: t}, Must(pe.Calloc(8))(t)
			pids := Must(control.GatherValues(&endpoint.Of(pe).Info().PE, int64(os.Getpid())))(t)
			if pe.Rank() == 0 {
				SetTimeout(pe, timeout)
				ended := make(chan error)
				go func() { ended <- pe.Barrier() }()
				time.Sleep(100 * time.Millisecond) // for the barrier's quiet, which needs the stream
				m.signal(word, 1, 1)
				m.ok(m.waitsForAWord(word)[2]())
				m.ok(<-ended)
				SetTimeout(pe, time.Minute)
				return
			}
			m.sleepUntil(word, 1)
			time.Sleep(100 * time.Millisecond)
			resume := Freeze(t, int(pids[0]))
			time.Sleep(timeout)
			resume()
			time.Sleep(200 * time.Millisecond)
			m.signal(word, 1, 0)
			m.ok(pe.Barrier())
		})
	})
}

func TestAKernelGivesUpThoughItsHostsClockStandsStill(t *testing.T) {
	Each(t, []Target{GPU}, func(t *testing.T, target Target) {
		t.Parallel()
		target.NeedsAClock(t)
		target.Run(t, 1, func(pe *shmem.PE) {
			m, word, frozen := member{PE: pe, t: t}, Must(pe.Calloc(8))(t), Must(pe.Calloc(64))(t)
			Write(t, pe, frozen, []uint64{1})
			endpoint.Of(pe).(*endpoint.GPU).Context.Liveness = uint64(frozen.DevicePtr())
			SetTimeout(pe, 150*time.Millisecond)
			require.ErrorAs(t, m.waitsForAWord(word)[2](), new(*shmem.TimeoutError))
			SetTimeout(pe, time.Minute)
		})
	})
}

func TestAnInterruptEndsOnlyWaitsThatItFinds(t *testing.T) {
	var interrupts atomic.Uint64
	defer func(before func() uint64) { control.Interrupts = before }(control.Interrupts)
	control.Interrupts = interrupts.Load
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.NeedsAClock(t)
		patient(target).Run(t, 1, func(pe *shmem.PE) {
			m, word := member{PE: pe, t: t}, Must(pe.Calloc(8))(t)
			interrupts.Add(1)
			time.Sleep(aWhile)
			c := Must(pe.NewContext())(t)
			defer func() { m.ok(c.Close()) }()
			time.AfterFunc(aWhile, func() { assert.NoError(t, shmem.PutValue(c, word, uint64(1), 0)) })
			m.ok(m.waitsForAWord(word)[2]())
		})
		for way := range 3 {
			patient(target).Run(t, 1, func(pe *shmem.PE) {
				word := Must(pe.Calloc(8))(t)
				time.AfterFunc(aWhile/2, func() { interrupts.Add(1) })
				err := member{PE: pe, t: t}.waitsForAWord(word)[way]()
				require.ErrorIs(t, err, shmem.ErrAborted)
				require.ErrorContains(t, err, "PE 0 was interrupted")
			})
		}
	})
}

func TestAMaskEndsTheMaskedPEsWait(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		patient(target).Run(t, 2, func(pe *shmem.PE) {
			m, word := member{PE: pe, t: t}, Must(pe.Calloc(8))(t)
			if pe.Rank() == 0 {
				time.Sleep(aWhile / 4)
				m.ok(pe.Mask(1))
			} else {
				require.ErrorIs(t, m.waitsForAWord(word)[2](), shmem.ErrMasked)
			}
		})
	})
}

func TestAbortEndsThePEsOwnClose(t *testing.T) {
	closed := make(chan struct{})
	config := patient(CPU).With(2)
	initThroughAllGather(t, []shmem.Config{config, config}, func(pe *shmem.PE, err error) {
		require.NoError(t, err)
		if pe.Rank() == 1 {
			<-closed
			require.NoError(t, pe.Close())
			return
		}
		defer close(closed)
		time.AfterFunc(aWhile/4, func() { pe.Abort(errors.New("PE 1 takes too long")) })
		// Close has no error if the abort came first.
		if err := pe.Close(); err != nil {
			require.ErrorContains(t, err, "takes too long")
		}
	})
}

// A barrier at which every PE arrives at once, as one PE does, has no wait for the abort to end.
func TestABarrierFailsOnceTheJobIsAborted(t *testing.T) {
	initThroughAllGather(t, []shmem.Config{CPU.With(1)}, func(pe *shmem.PE, err error) {
		require.NoError(t, err)
		pe.Abort(errors.New("enough"))
		require.ErrorIs(t, pe.Barrier(), shmem.ErrAborted)
		require.NoError(t, pe.Close())
	})
}
