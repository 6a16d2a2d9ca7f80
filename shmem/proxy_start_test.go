package shmem_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/moeshmem/moeshmem/internal/testing/testenv"
	"github.com/moeshmem/moeshmem/shmem"
)

func TestCancellingEndsTheWaitForAProxyToStart(t *testing.T) {
	Each(t, []Target{GPUProxy}, func(t *testing.T, target Target) {
		cause, ended := errors.New("shutting down"), make(chan error, 1)
		ctx, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		go func() {
			ended <- shmem.Run(ctx, target.With(2), func(*shmem.PE) error {
				<-ctx.Done()
				return cause
			})
		}()
		for len(ProxyPIDs(t)) == 0 {
			require.Empty(t, ended)
		}
		StopProxy(t)
		cancel(cause)
		select {
		case err := <-ended:
			require.ErrorIs(t, err, cause)
		case <-time.After(30 * time.Second):
			require.Fail(t, "Run still waits")
		}
	})
}
