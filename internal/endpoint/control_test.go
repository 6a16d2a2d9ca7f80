package endpoint

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLongCallsThatDifferAtTheEndGiveDifferentNotes(t *testing.T) {
	var a, b, again note
	start := strings.Repeat("x", len(a.text))
	a.write(start + "1")
	b.write(start + "2")
	again.write(start + "1")
	require.NotEqual(t, a.bytes(), b.bytes())
	require.Equal(t, a.bytes(), again.bytes())
}

func TestAnAbortThatComesSecondReturnsOnlyOnceTheJobIsAborted(t *testing.T) {
	t.Run("the first is slow", func(t *testing.T) {
		n := &Node{control: new(control)}
		n.control.aborters.Add(1)
		time.AfterFunc(10*time.Millisecond, func() {
			n.control.reason.write("first")
			n.control.abort.Store(1)
		})
		n.Abort(errors.New("second"))
		require.ErrorContains(t, n.Aborted(), "first")
	})
	t.Run("the first was killed", func(t *testing.T) {
		n := &Node{control: new(control)}
		n.control.aborters.Add(1)
		n.Abort(errors.New("second"))
		require.ErrorContains(t, n.Aborted(), "second")
	})
}
