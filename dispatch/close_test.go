package dispatch_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/dispatch"
	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestADispatchInProgressEndsBeforeItsMemoryIsFreed(t *testing.T) {
	ended := make(chan error, 1)
	require.NoError(t, shmem.Run(t.Context(), CPU.With(2), func(pe *shmem.PE) error {
		ex := Must(dispatch.New(pe, dispatch.Config{Hidden: 8, Experts: 2, TopK: 1, MaxTokens: 1}))(t)
		if pe.Rank() == 1 {
			return nil
		}
		go func() {
			_, err := ex.Dispatch(0, dispatch.Tokens{})
			ended <- err
		}()
		time.Sleep(10 * time.Millisecond)
		return nil
	}))
	err := <-ended
	require.True(t, errors.Is(err, shmem.ErrAborted) || errors.Is(err, dispatch.ErrClosed), err)
}
