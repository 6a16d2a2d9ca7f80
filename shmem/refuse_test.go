package shmem_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
	"github.com/moeshmem/moeshmem/shmem/collective"
)

func TestARefusedCollectiveTakesItsTurn(t *testing.T) {
	Each(t, []Target{CPU, GPU, CPUMultinode}, func(t *testing.T, target Target) {
		target.Run(t, 2, func(pe *shmem.PE) {
			if pe.Rank() == 1 {
				require.NoError(t, pe.Refuse())
			} else {
				_, err := pe.Malloc(64)
				require.ErrorContains(t, err, "PE 0 called Malloc(64) but PE 1 called a collective that it refused")
			}
			require.NoError(t, pe.Refuse(), "when all refuse")
			require.EqualValues(t, 128, Must(pe.Malloc(128))(t).Len())
		})
	})
}

// Each call begins with a quiet, which on PE 1 returns the error of an earlier kernel.
func TestACollectiveThatFindsAnEarlierErrorTakesItsTurn(t *testing.T) {
	Each(t, []Target{GPU}, func(t *testing.T, target Target) {
		target.Config.Timeout = time.Second
		gaveUp := make(chan bool, 3)
		target.Run(t, 2, func(pe *shmem.PE) {
			if pe.Rank() == 1 {
				defer close(gaveUp)
			}
			word := Must(pe.Calloc(8))(t)
			for _, call := range []func() error{
				pe.Barrier,
				func() error {
					_, err := collective.New(pe, collective.Config{})
					return err
				},
				func() error {
					_, err := dispatch.New(pe, dispatch.Config{Hidden: 8, Experts: 2, TopK: 1, MaxTokens: 1})
					return err
				},
			} {
				if pe.Rank() == 1 {
					require.NoError(t, pe.WaitUntilOnStream(pe.Stream(), word, shmem.Equal, 1))
					require.NoError(t, pe.Device().Sync(pe.Stream()))
					gaveUp <- true
					require.ErrorAs(t, call(), new(*shmem.TimeoutError))
				} else {
					<-gaveUp
					require.ErrorContains(t, call(), "PE 1 called a collective that it refused")
				}
				require.NoError(t, pe.Barrier())
			}
		})
	})
}
