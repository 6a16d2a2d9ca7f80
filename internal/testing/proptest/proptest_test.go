package proptest

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/moeshmem/moeshmem/internal/testing/need"
)

func TestCheckRepeatsItsCases(t *testing.T) {
	overridden := testing.Short() || os.Getenv("RAPID_SEED")+os.Getenv("RAPID_CHECKS") != ""
	flag.Visit(func(f *flag.Flag) { overridden = overridden || strings.HasPrefix(f.Name, "rapid.") })
	need.That(t, need.DefaultSeed, !overridden)
	draw := func(checks int) (drawn []uint64) {
		Check(t, checks, func(t *rapid.T) { drawn = append(drawn, rapid.Uint64().Draw(t, "value")) })
		return drawn
	}
	few, many := draw(20), draw(30)
	require.Len(t, many, 30)
	require.Equal(t, few, many[:20])
}
