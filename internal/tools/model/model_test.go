package model

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/testing/need"
)

func mustLoad(t testing.TB, nameOrPath string) Model {
	m, err := Load(nameOrPath)
	require.NoError(t, err)
	return m
}

// saveConfig returns a folder named "mine" that holds a config.json.
func saveConfig(t *testing.T, contents string) string {
	folder := filepath.Join(t.TempDir(), "mine")
	require.NoError(t, os.Mkdir(folder, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(folder, configName), []byte(contents), 0o644))
	return folder
}

func config64(settings string) string {
	return `{"hidden_size": 2048, "num_experts": 64, "num_experts_per_tok": 6, ` + settings + `}`
}

func TestAConfigOfEachPresetsFamilyMatchesThePreset(t *testing.T) {
	for name, settings := range map[string]string{
		"deepseek-v3": `"deepseek_v3"`, "kimi-k2": `"kimi_k2", "routed_scaling_factor": 2.827`, "mixtral": `"mixtral"`,
		"qwen3": `"qwen3_moe", "norm_topk_prob": true`, "gpt-oss": `"gpt_oss"`, "llama-4": `"llama4_text"`,
	} {
		want := mustLoad(t, name)
		want.Name = "mine"
		const shape = `{"hidden_size": %d, "num_experts": %d, "num_experts_per_tok": %d, "num_hidden_layers": %d, "model_type": %s}`
		assert.Equal(t, want, mustLoad(t, saveConfig(t, fmt.Sprintf(shape, want.Hidden, want.Experts, want.TopK, want.Layers, settings))))
	}
}

func TestPublishedConfigsMatchPresets(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(need.SharedData(t, "configs"), "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		want := mustLoad(t, name)
		want.Name = name
		assert.Equal(t, want, mustLoad(t, file))
	}
}

func TestNames(t *testing.T) {
	for alias, want := range map[string]string{
		"qwen3": "qwen3-235b", "Qwen3-30B-A3B": "qwen3-30b", "MIXTRAL": "mixtral-8x7b", "gpt_oss": "gpt-oss-120b",
		"llama-4": "llama-4-maverick", "llama4": "llama-4-maverick", "default": "default",
	} {
		assert.Equal(t, want, mustLoad(t, alias).Name)
	}
	_, err := Load("qwen9")
	assert.ErrorContains(t, err, "deepseek-v3, kimi-k2, qwen3-235b")
}

func TestRuleFromConfig(t *testing.T) {
	const v2 = `"model_type": "deepseek_v2", "n_group": 8, "topk_group": 3, "routed_scaling_factor": 16.0, `
	for settings, want := range map[string]Rule{
		v2 + `"topk_method": "group_limited_greedy"`: {Groups: 8, TopGroups: 3, GroupRankers: 1, Factor: 16},
		v2 + `"a": 1`:               {Factor: 16},
		`"model_type": "qwen2_moe"`: {Factor: 1},
		`"model_type": "olmoe", "norm_topk_prob": true`:                                                                    {Rescale: true, Factor: 1},
		`"model_type": "deepseek_v3"`:                                                                                      deepSeekRule,
		`"model_type": "deepseek_v3", "n_group": null, "topk_group": null`:                                                 {Score: Sigmoid, Bias: SelectionBias, Rescale: true, Factor: 2.5},
		`"model_type": "deepseek_v4", "topk_method": "noaux_tc"`:                                                           {Score: SqrtSoftplus, Bias: SelectionBias, Rescale: true, Factor: 1.5},
		`"model_type": "lfm2_moe", "use_expert_bias": false`:                                                               {Score: Sigmoid, Rescale: true, Factor: 1},
		`"model_type": "cohere2_moe", "expert_selection_fn": "softmax"`:                                                    {Score: SoftmaxOfTopK, Factor: 1},
		`"model_type": "cohere2_moe", "expert_selection_fn": "sigmoid"`:                                                    {Score: Sigmoid, Rescale: true, Factor: 1},
		`"model_type": "phimoe", "router_jitter_noise": 0.25`:                                                              {Score: SparseMixer, Jitter: 0.25, Factor: 1},
		`"model_type": "dbrx", "ffn_config": {"model_type": "", "moe_normalize_expert_weights": null}`:                     {Factor: 1},
		`"model_type": "new_vl", "text_config": {"model_type": "glm5_next_text", "n_group": 4, "topk_group": 4}`:           {Score: Sigmoid, Bias: SelectionBias, Rescale: true, Factor: 2.5},
		`"model_type": "new", "score_func": "sigmoid", "use_moe_router_bias": true, "route_norm": false, "route_scale": 3`: {Score: Sigmoid, Bias: SelectionBias, Factor: 3},
	} {
		got := mustLoad(t, saveConfig(t, config64(settings)))
		assert.Equal(t, Model{Name: "mine", Hidden: 2048, Experts: 64, TopK: 6, Rule: want}, got, settings)
	}
}

func TestARuleThatIsNotKnownIsCalledAssumed(t *testing.T) {
	for settings, want := range map[string]string{
		`"a": 1`: "the file gives no model_type, score, bias, rescaling",
		`"model_type": "deepseek_v9", "scoring_func": "sigmoid"`:       `the family "deepseek_v9" is unknown, and the file gives no bias, rescaling`,
		`"model_type": "new", "moe_hidden_size": 512`:                  "meaning of moe_hidden_size",
		`"model_type": "inkling_text"`:                                 "shared experts",
		`"model_type": "laguna", "moe_router_logit_softcapping": 30.0`: "moe_router_logit_softcapping is not applied",
		`"model_type": "deepseek_v2", "norm_topk_prob": true`:          "implementations differ when norm_topk_prob is set",
	} {
		m := mustLoad(t, saveConfig(t, config64(settings)))
		assert.Contains(t, m.Assumed, want)
		assert.Contains(t, m.RuleName(), " (assumed: "+m.Assumed+")")
	}
}

func TestHiddenIsTheWidthThatTravels(t *testing.T) {
	for settings, want := range map[string]int{
		`"moe_latent_size": 512`: 512, `"routed_expert_hidden_size": 256`: 256, `"moe_latent_size": null`: 2048,
		`"model_type": "muse_spark_text", "moe_hidden_size": 128`: 128, `"moe_hidden_size": 128`: 2048,
	} {
		assert.Equal(t, want, mustLoad(t, saveConfig(t, config64(settings))).Hidden, settings)
	}
}

func TestLayersMayBeListed(t *testing.T) {
	assert.Equal(t, 3, mustLoad(t, saveConfig(t, config64(`"layers_block_type": ["mamba", "moe", "attention"]`))).Layers)
}

func TestMistralsAndDeepSeeksOwnFormats(t *testing.T) {
	const mistral, deepSeek = `{"dim": 512, "hidden_dim": 64, "n_layers": 3, "moe": {"num_experts": 16, "num_experts_per_tok": 2`,
		`{"n_layers": 3, "n_routed_experts": 16, "n_activated_experts": 2, `
	for contents, want := range map[string]string{
		mistral + `}}`: "512 top-k then softmax",
		mistral + `, "routed_scale": 2, "num_expert_groups": 1, "num_expert_groups_per_tok": 1}}`: "512 softmax then top-k, rescaled, times 2",
		deepSeek + `"dim": 512, "n_expert_groups": 8, "n_limited_groups": 3, "route_scale": 16}`:  "512 softmax then top-k in 3 of 8 groups, times 16",
		deepSeek + `"dim": 7168, "score_func": "sigmoid"}`:                                        "7168 sigmoid then top-k, biased, rescaled",
		deepSeek + `"dim": 512, "score_func": "sqrtsoftplus"}`:                                    "512 sqrtsoftplus then top-k, biased, rescaled",
		deepSeek + `"dim": 512, "score_func": "sigmoid"}`:                                         "512 sigmoid then top-k, biased, rescaled (assumed: the file does not say whether there is a bias)",
	} {
		folder := saveConfig(t, contents)
		require.NoError(t, os.Rename(filepath.Join(folder, configName), filepath.Join(folder, paramsName)))
		m := mustLoad(t, folder)
		assert.Equal(t, want, fmt.Sprint(m.Hidden, " ", m.RuleName()))
		assert.Equal(t, []any{"mine", 3, 16, 2}, []any{m.Name, m.Layers, m.Experts, m.TopK})
	}
}

func TestNoFamilyIsListedTwice(t *testing.T) {
	var names []string
	for _, f := range families {
		for name := range strings.FieldsSeq(f.names) {
			assert.NotContains(t, names, name)
			names = append(names, name)
		}
	}
}

// defaultForms all describe the default model.
func defaultForms() []string {
	clean := config64(`"a": 1`)
	return []string{
		"\ufeff" + strings.ReplaceAll(clean, ",", ",\r\n"),
		"\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"// mine\n" + config64(`"url": "a//b", /* edited */`),
		config64(`"time_step_limit": [0.0, Infinity], "loss": NaN`),
		config64(`"moe_topk": [6, 6], "num_local_experts": "64"`),
		`{"hidden_size": 8, "n_routed_experts": 4, "num_experts_per_tok": "6", "thinker_config": {"text_config":
			{"hidden_size": 2048.0, "n_routed_experts": null, "num_local_experts": 64, "num_experts_per_tok": null}}}`,
	}
}

func TestConfigFormsReadAlike(t *testing.T) {
	want := Default()
	want.Name = "mine"
	for _, contents := range defaultForms() {
		got := mustLoad(t, saveConfig(t, contents))
		want.Assumed = got.Assumed
		assert.Equal(t, want, got)
	}
}

// badConfigs maps a part of each message to a file that earns it.
func badConfigs() map[string]string {
	withExperts := func(count string) string { return strings.Replace(config64(`"a": 1`), "64", count, 1) }
	return map[string]string{
		"is empty":                       "\n",
		"as plain UTF-8":                 "\x08\x00{",
		"dense model":                    `{"hidden_size": 4096}`,
		"line 3: broken JSON":            "// mine\n{\n\"a\": 1 \"b\": 2}",
		"not a JSON object":              "[1]",
		"hidden_size is missing":         `{"num_experts": 8}`,
		"num_experts_per_tok is missing": `{"num_experts": 8, "hidden_size": 8}`,
		`num_experts is "2.5"`:           withExperts("2.5"),
		`num_experts is "nan"`:           withExperts("NaN"),
		`num_experts is "[64 32]"`:       withExperts("[64, 32]"),
		"set num_experts from 1 to":      withExperts("5000"),
		"lower num_experts_per_tok":      withExperts("4"),
		`scoring_func is "tanh"`:         config64(`"scoring_func": "tanh"`),
		`topk_method is "best"`:          config64(`"topk_method": "best"`),
		`norm_topk_prob is "maybe"`:      config64(`"norm_topk_prob": "maybe"`),
		`routed_scaling_factor is "0"`:   config64(`"routed_scaling_factor": 0`),

		"as enable_moe_block is false":                                               config64(`"enable_moe_block": false`),
		"moe_hidden_size is missing":                                                 config64(`"model_type": "muse_spark"`),
		"set moe_latent_size to a multiple of 8":                                     config64(`"moe_latent_size": 100`),
		"64 experts do not form 7 equal groups; correct n_group and topk_group":      config64(`"n_group": 7, "topk_group": 2`),
		"9 of 8 groups cannot be chosen":                                             config64(`"n_group": 8, "topk_group": 9`),
		"0 of 8 groups cannot be chosen":                                             config64(`"n_group": 8`),
		"2 groups of 2 experts are too few for top-6":                                config64(`"n_group": 32, "topk_group": 2`),
		"each of 64 groups has 1":                                                    config64(`"n_group": 64, "topk_group": 8, "topk_method": "noaux_tc"`),
		"routed_scaling_factor is 2 but route_scale":                                 config64(`"routed_scaling_factor": 2, "route_scale": 3`),
		"num_experts_per_tok is 6 but experts_per_token, which means the same, is 2": config64(`"experts_per_token": 2`),
	}
}

func TestConfigErrors(t *testing.T) {
	for want, contents := range badConfigs() {
		folder := saveConfig(t, contents)
		_, err := Load(folder)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, filepath.Join(folder, configName))
	}
	_, err := Load(t.TempDir())
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestALongFileIsRefusedUnread(t *testing.T) {
	path := filepath.Join(saveConfig(t, ""), configName)
	require.NoError(t, os.Truncate(path, maxConfigBytes+1))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Load(path)
	runtime.ReadMemStats(&after)
	assert.ErrorContains(t, err, "limit of 64 MiB")
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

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
