package backend

import (
	"strings"
	"testing"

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
