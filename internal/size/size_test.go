package size_test

import (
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
