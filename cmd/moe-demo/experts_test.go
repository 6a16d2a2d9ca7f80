package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/tools/oracle"
	"github.com/moeshmem/moeshmem/internal/tools/workload"
)

func TestExpertArgsMatchTheKernels(t *testing.T) {
	source, err := os.ReadFile("src/experts.cpp")
	require.NoError(t, err)
	_, body, _ := strings.Cut(regexp.MustCompile(`//.*|const |_`).ReplaceAllString(string(source), ""), "struct ExpertArgs {")
	body, _, _ = strings.Cut(body, "}")
	var inC, inGo []string
	for _, declaration := range regexp.MustCompile(`(\S+) (.*);`).FindAllStringSubmatch(body, -1) {
		for name := range strings.SplitSeq(declaration[2], ", ") {
			inC = append(inC, cmp.Or(map[string]string{"u32": "uint32", "float": "float32"}[declaration[1]], "Ptr")+" "+name)
		}
	}
	args := reflect.TypeFor[expertArgs]()
	for field := range args.Fields() {
		inGo = append(inGo, field.Type.Name()+" "+strings.ToLower(field.Name))
	}
	require.Equal(t, inC, inGo)
	for name, value := range map[string]int{
		"sizeof(ExpertArgs) =": int(args.Size()), "kThreads ": expertThreads, "kMaxWidth ": maxWidth,
		"kExpertStride ": expertStride,
	} {
		require.Regexp(t, fmt.Sprintf(`%s= %d\b`, regexp.QuoteMeta(name), value), string(source))
	}
}

func TestMLPIsSwiGLU(t *testing.T) {
	const hidden, width, expert, weight = 16, 8, 5, 0.5
	e := planOf(t, "-hidden 16 -tokens 1").experts
	x, got, want := oracle.Widen(workload.Rows(1, 1, hidden)), make([]float32, hidden), make([]float64, hidden)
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
