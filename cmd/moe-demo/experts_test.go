package main

import (
	"fmt"
	"math"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/tools/workload"
)

func TestExpertArgsMatchTheKernels(t *testing.T) {
	source, err := os.ReadFile("src/experts.cpp")
	require.NoError(t, err)
	asserted, offsets := map[string]string{}, map[string]string{}
	for _, match := range regexp.MustCompile(`offsetof\(ExpertArgs, (\w+)\) == (\d+)`).FindAllStringSubmatch(string(source), -1) {
		asserted[strings.ReplaceAll(match[1], "_", "")] = match[2]
	}
	args := reflect.TypeFor[expertArgs]()
	for field := range args.Fields() {
		offsets[strings.ToLower(field.Name)] = fmt.Sprint(field.Offset)
	}
	require.Equal(t, asserted, offsets)
	for name, value := range map[string]int{
		"sizeof(ExpertArgs) =": int(args.Size()), "kThreads ": expertThreads, "kMaxWidth ": maxWidth,
		"kExpertStride ": expertStride, "kScaleGroup ": scaleGroup,
	} {
		require.Regexp(t, fmt.Sprintf(`%s= %d\b`, regexp.QuoteMeta(name), value), string(source))
	}
}

func TestMLPIsSwiGLU(t *testing.T) {
	const hidden, width, expert, weight = 16, 8, 5, 0.5
	e := planOf(t, "-hidden 16 -tokens 1").experts
	x, got, want := widened(workload.Rows(1, 0, 1, hidden)), make([]float32, hidden), make([]float64, hidden)
	e.add(got, expert, weight, x)
	for unit := range width {
		vectors := e.pool[expert*expertStride+3*unit*hidden:]
		var gate, up float64
		for i, value := range x {
			gate += float64(vectors[i]*value) / math.Sqrt(hidden)
			up += float64(vectors[hidden+i]*value) / math.Sqrt(hidden)
		}
		for i := range want {
			want[i] += weight * gate / (1 + math.Exp(-gate)) * up * float64(vectors[2*hidden+i]) / math.Sqrt(width)
		}
	}
	for i := range want {
		require.InEpsilon(t, want[i], got[i], 1e-3)
	}
}

func TestFP8RoundsToTheNearestEvenCode(t *testing.T) {
	for _, f := range []*fp8{ocpFP8, fnuzFP8} {
		code := byte(0)
		for ; f.values[code] < f.largest; code++ {
			middle := (f.values[code] + f.values[code+1]) / 2
			require.Equal(t, code, f.encode(math.Nextafter32(middle, 0)))
			require.Equal(t, code+code%2, f.encode(middle))
			require.Equal(t, code+1|0x80, f.encode(-math.Nextafter32(middle, f.largest)))
		}
		require.Equal(t, code, f.encode(1e9))
	}
	require.Equal(t, []float32{0x1p-9, 448}, []float32{ocpFP8.values[1], ocpFP8.values[0x7E]})
	require.Equal(t, []float32{0x1p-10, 240}, []float32{fnuzFP8.values[1], fnuzFP8.values[0x7F]})
	require.Equal(t, []byte{0x80, 0}, []byte{ocpFP8.encode(-1e-9), fnuzFP8.encode(-1e-9)})
}
