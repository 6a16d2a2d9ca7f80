package size_test

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/size"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "131071": 131071, "12B": 12, "128KiB": 128 << 10, " 128 kb": 128 << 10, "1.5G": 3 << 29, "8TiB": 8 << 40,
	} {
		got, err := size.Parse(text)
		require.NoError(t, err)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-1", "1.5", "12iB", "1e6", "8388608T", "KiB"} {
		_, err := size.Parse(text)
		require.ErrorContains(t, err, text)
	}
}

func TestFormat(t *testing.T) {
	for bytes, want := range map[int64]string{1023: "1023 B", 128 << 10: "128 KiB", 3 << 29: "1.5 GiB"} {
		require.Equal(t, want, size.Format(bytes))
	}
}

// FuzzParse compares with plain floating point, and reads Format's output back.
func FuzzParse(f *testing.F) {
	for _, text := range []string{"0", "12B", " 128 kb", "1.5GiB", "8388607.5T", "9223372036854775808", "1e6", "-1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := size.Parse(text)
		if err != nil {
			require.ErrorContains(t, err, strconv.Quote(text))
			return
		}
		text = strings.ToUpper(strings.TrimSpace(text))
		want, err := strconv.ParseFloat(strings.TrimRight(text, " KMGTIB"), 64)
		require.NoError(t, err)
		for i, unit := range "KMGT" {
			if strings.ContainsRune(text, unit) {
				want = math.Ldexp(want, 10*(i+1))
			}
		}
		require.InDelta(t, want, got, want*1e-15)
		if written, err := size.Parse(size.Format(got)); err == nil {
			require.InDelta(t, got, written, want*0.05)
		}
	})
}
