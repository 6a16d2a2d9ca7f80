package shmem_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/endpoint"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

// keepCalling starts a goroutine that waits for ever and one that puts for ever, and returns their errors.
func keepCalling(t *testing.T, pe *shmem.PE) <-chan error {
	memory, ended := Must(pe.Calloc(1<<20))(t), make(chan error, 2)
	go func() {
		_, err := pe.WaitUntil(memory, shmem.Equal, 1)
		ended <- err
	}()
	go func() {
		var err error
		for err == nil {
			err = pe.Put(memory.Slice(1<<19, 1<<16), memory.Slice(1<<18, 1<<16), pe.Rank())
		}
		ended <- err
	}()
	time.Sleep(10 * time.Millisecond)
	return ended
}

func TestCallsInProgressEndBeforeTheHeapIsFreed(t *testing.T) {
	check := func(t *testing.T, ended <-chan error) {
		for range 2 {
			err := <-ended
			assert.True(t, errors.Is(err, shmem.ErrAborted) || errors.Is(err, shmem.ErrClosed), err)
		}
	}
	Each(t, []Target{CPU}, func(t *testing.T, target Target) {
		for _, cause := range []error{nil, errors.New("out of tokens")} {
			var ended <-chan error
			require.ErrorIs(t, shmem.Run(t.Context(), target.With(1), func(pe *shmem.PE) error {
				ended = keepCalling(t, pe)
				return cause
			}), cause)
			check(t, ended)

			config := target.With(1)
			config.AllGather = func(mine []byte) ([][]byte, error) { return [][]byte{mine}, nil }
			pe := Must(shmem.Init(t.Context(), config))(t)
			ended = keepCalling(t, pe)
			if cause != nil {
				pe.Abort(cause)
			}
			require.NoError(t, pe.Close())
			check(t, ended)
		}
	})
}

func TestAMaskedPEThatClosesDuringACallAbortsNobody(t *testing.T) {
	masked, closed := newEvent(), newEvent()
	CPU.Run(t, 2, func(pe *shmem.PE) {
		if pe.Rank() == 0 {
			defer masked.announce()
			require.NoError(t, pe.Mask(1))
			masked.announce()
			<-closed.happened
			require.NoError(t, endpoint.Of(pe).Info().Aborted())
			return
		}
		defer closed.announce()
		<-masked.happened
		// This stands for a call that outlasts the time limit of Close, as a long copy may.
		info := endpoint.Of(pe).Info()
		require.True(t, info.Enter())
		time.AfterFunc(400*time.Millisecond, info.Leave)
		require.NoError(t, endpoint.Depart(endpoint.Of(pe)))
	})
}
