package model

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWithShape(t *testing.T) {
	deepSeek := mustLoad(t, "deepseek-v3")
	for _, c := range []struct{ hidden, experts, topK, groups int }{
		{0, 0, 0, 8}, {64, 16, 0, 8},
		{0, 60, 0, 0}, // 8 does not divide 60
		{0, 16, 9, 0}, // 4 groups of 2 cannot supply 9
		{0, 8, 2, 0},  // a group of 1 has no two best
	} {
		m, err := deepSeek.WithShape(c.hidden, c.experts, c.topK)
		require.NoError(t, err)
		assert.Equal(t, []int{cmp.Or(c.hidden, 7168), cmp.Or(c.experts, 256), cmp.Or(c.topK, 8), c.groups},
			[]int{m.Hidden, m.Experts, m.TopK, m.Rule.Groups})
		assert.Equal(t, c.groups == 0, strings.Contains(m.RuleName(), "(assumed: no groups, as "))
	}
	for want, shape := range map[string][3]int{
		"top-k 8 is more than the 7 experts": {0, 7, 0}, "hidden size 12": {12, 0, 0}, "hidden size 32776": {32776, 0, 0},
		"4097 experts": {0, 4097, 0}, "top-k 33": {0, 0, 33}, "top-k -1": {0, 0, -1},
	} {
		_, err := deepSeek.WithShape(shape[0], shape[1], shape[2])
		assert.ErrorContains(t, err, want)
	}
}

func TestRuleName(t *testing.T) {
	assert.Equal(t, "softmax then top-k, rescaled", Default().RuleName())
	assert.Equal(t, "sigmoid then top-k in 4 of 8 groups, biased, rescaled, times 2.5", mustLoad(t, "deepseek-v3").RuleName())
	assert.Equal(t, "sigmoid then top-k, weight on the input", mustLoad(t, "llama4").RuleName())
}
