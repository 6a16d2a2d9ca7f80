package model

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzConfig checks that every model that is accepted routes a token properly.
func FuzzConfig(f *testing.F) {
	for _, contents := range defaultForms() {
		f.Add([]byte(contents))
	}
	for _, contents := range badConfigs() {
		f.Add([]byte(contents))
	}
	f.Add([]byte(config64(`"model_type": "deepseek_v3", "n_group": 8, "topk_group": 3, "topk_method": "noaux_tc", ` +
		`"scoring_func": "sigmoid", "norm_topk_prob": false, "routed_scaling_factor": 2.5`)))
	for _, family := range families {
		f.Add([]byte(config64(`"model_type": "` + strings.Fields(family.names)[0] + `"`)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parse(data)
		if err != nil {
			return
		}
		require.NoError(t, m.checkShape("hidden", "experts", "top-k"))
		ids, weights := slices.Repeat([]int32{-2}, m.TopK), slices.Repeat([]float32{float32(math.NaN())}, m.TopK)
		NewRouter(m, 1).Route([]float32{1, -1, 2}, ids, weights)
		for slot, id := range ids {
			require.True(t, id == -1 && m.ZeroExperts > 0 || id >= 0 && int(id) < m.Experts && slices.Index(ids, id) == slot, "ids %v of %+v", ids, m)
			require.True(t, weights[slot] >= 0 && weights[slot] <= math.MaxFloat32, "weights %v of %+v", weights, m)
		}
	})
}
