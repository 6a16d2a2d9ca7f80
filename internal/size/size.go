// Package size reads and writes byte counts such as 128KiB.
package size

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

var (
	written = regexp.MustCompile(`^([0-9]{1,20}(?:\.[0-9]{1,20})?) *(?:([KMGT])I?)?B?$`)
	units   = []string{"", "K", "M", "G", "T"}
)

// Parse reads a count of bytes. K, KB and KiB all mean 1024, and so on up to T.
func Parse(text string) (int64, error) {
	match := written.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if match == nil {
		return 0, fmt.Errorf("%q is not a size: write one like 131072, 128KiB or 1.5GiB", text)
	}
	value, _ := new(big.Rat).SetString(match[1])
	value.Mul(value, big.NewRat(1<<(10*slices.Index(units, match[2])), 1))
	if !value.IsInt() || !value.Num().IsInt64() {
		return 0, fmt.Errorf("%q is not a whole number of bytes up to %d", text, int64(math.MaxInt64))
	}
	return value.Num().Int64(), nil
}

// Format writes a count for people, rounded to three digits or so.
func Format(bytes int64) string {
	value, unit := float64(bytes), 0
	for ; value >= 1024 && unit+1 < len(units); unit++ {
		value /= 1024
	}
	if unit == 0 {
		return fmt.Sprintf("%d B", bytes)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + " " + units[unit] + "iB"
}

// RoundUp returns the first multiple of unit that is at least n.
func RoundUp[T ~int | ~int64 | ~uint32 | ~uint64](n, unit T) T { return (n + unit - 1) / unit * unit }
