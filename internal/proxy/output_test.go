package proxy

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAllOutputIsPassedOnAndOnlyItsEndIsKept(t *testing.T) {
	var passed, want bytes.Buffer
	printed := &output{to: &passed}
	for line := range 10000 {
		_, _ = fmt.Fprintln(printed, "line", line)
		_, _ = fmt.Fprintln(&want, "line", line)
	}
	require.Equal(t, want.String(), passed.String())
	require.True(t, strings.HasSuffix(printed.String(), "line 9998\nline 9999"))
	require.Less(t, len(printed.String()), want.Len()/4)
}
