package shmem_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestAWaitDoesNotHoldUpOtherGoroutines(t *testing.T) {
	Each(t, []Target{CPU, GPU}, func(t *testing.T, target Target) {
		target.Config.Timeout = 5 * time.Second
		target.Run(t, 1, func(pe *shmem.PE) {
			word, waited := Must(pe.Calloc(8))(t), make(chan error)
			go func() {
				_, err := pe.WaitUntil(word, shmem.Equal, 1)
				waited <- err
			}()
			time.Sleep(50 * time.Millisecond)
			require.NoError(t, pe.PutSignal(shmem.Buffer{}, shmem.Buffer{}, shmem.Signal{Word: word, Value: 1}, 0))
			require.NoError(t, <-waited)
		})
	})
}
