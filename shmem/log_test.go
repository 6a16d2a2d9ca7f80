package shmem_test

import (
	"bytes"
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/shmem"
)

func TestOnlyAGivenLoggerHearsAnything(t *testing.T) {
	var given, standard bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&standard, nil)))
	fail := func(*shmem.PE) error { return errors.New("no experts") }
	for _, logger := range []*slog.Logger{nil, slog.New(slog.NewTextHandler(&given, nil))} {
		require.Error(t, shmem.Run(t.Context(), shmem.Config{PEs: 1, Backend: shmem.CPU, Logger: logger}, fail))
	}
	require.Empty(t, standard.String())
	require.Regexp(t, `(?s)msg=started pe=0 .*msg=failed pe=0 error="no experts"`, given.String())

	t.Setenv("MOESHMEM_LOG", "loud")
	require.ErrorContains(t, shmem.Run(t.Context(), shmem.Config{PEs: 1}, fail), `MOESHMEM_LOG: "loud" is no level`)
}
