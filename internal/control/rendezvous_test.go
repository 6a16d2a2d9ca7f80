package control

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLongCallsThatDifferAtTheEndGiveDifferentDescriptors(t *testing.T) {
	var a, b, again descriptor
	start := strings.Repeat("x", len(a.text))
	a.write(start + "1")
	b.write(start + "2")
	again.write(start + "1")
	require.NotEqual(t, a.bytes(), b.bytes())
	require.Equal(t, a.bytes(), again.bytes())
}

func TestAnAbortThatComesSecondReturnsOnlyOnceTheJobIsAborted(t *testing.T) {
	t.Run("the first is slow", func(t *testing.T) {
		pl := &Plane{block: new(block)}
		pl.block.aborters.Add(1)
		time.AfterFunc(10*time.Millisecond, func() {
			pl.block.reason.write("first")
			pl.block.abort.Store(1)
		})
		pl.Abort(errors.New("second"))
		require.ErrorContains(t, pl.Aborted(), "first")
	})
	t.Run("the first was killed", func(t *testing.T) {
		pl := &Plane{block: new(block)}
		pl.block.aborters.Add(1)
		pl.Abort(errors.New("second"))
		require.ErrorContains(t, pl.Aborted(), "second")
	})
}
