package model

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/moeshmem/moeshmem/internal/shareddata"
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

func TestPublishedConfigsMatchPresets(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(shareddata.Path(t, "configs"), "*.json"))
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
		v2 + `"topk_method": "group_limited_greedy"`:           {Groups: 8, TopGroups: 3, GroupRankers: 1, Factor: 16},
		v2 + `"topk_method": "greedy", "norm_topk_prob": true`: {Rescale: true, Factor: 1},
		`"model_type": "qwen2_moe"`:                            {Factor: 1},
		`"model_type": "olmoe", "norm_topk_prob": false`:       {Factor: 1},
		`"model_type": "new", "n_group": null`:                 {Rescale: true, Factor: 1},

		`"model_type": "glm4_moe", "n_group": 1, "topk_group": 1, "routed_scaling_factor": 2.5`: {Score: Sigmoid, Bias: SelectionBias, Rescale: true, Factor: 2.5},
		`"model_type": "minimax_m2", "scoring_func": "sigmoid", "use_routing_bias": true`:       {Score: Sigmoid, Bias: SelectionBias, Rescale: true, Factor: 1},
	} {
		got := mustLoad(t, saveConfig(t, config64(settings)))
		assert.Equal(t, Model{Name: "mine", Hidden: 2048, Experts: 64, TopK: 6, Rule: want}, got, settings)
	}
}

func TestConfigFormsReadAlike(t *testing.T) {
	want := Default()
	want.Name = "mine"
	clean := config64(`"a": 1`)
	for _, contents := range []string{
		"\ufeff" + strings.ReplaceAll(clean, ",", ",\r\n"),
		"\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		config64(`"time_step_limit": [0.0, Infinity]`),
		`{"hidden_size": 8, "num_experts_per_tok": "6", "text_config":
			{"hidden_size": 2048.0, "n_routed_experts": null, "num_local_experts": 64, "num_experts_per_tok": null}}`,
	} {
		assert.Equal(t, want, mustLoad(t, saveConfig(t, contents)))
	}
}

func TestConfigErrors(t *testing.T) {
	for want, contents := range map[string]string{
		"dense model":                    `{"hidden_size": 4096}`,
		"line 2: broken JSON":            "{\n\"a\": 1,}",
		"not a JSON object":              "[1]",
		"hidden_size is missing":         `{"num_experts": 8}`,
		"num_experts_per_tok is missing": `{"num_experts": 8, "hidden_size": 8}`,
		`n_routed_experts is "2.5"`:      config64(`"n_routed_experts": 2.5`),
		"set n_routed_experts from 1 to": config64(`"n_routed_experts": 5000`),
		"lower num_experts_per_tok":      config64(`"n_routed_experts": 4`),
		`scoring_func is "tanh"`:         config64(`"scoring_func": "tanh"`),
		`topk_method is "best"`:          config64(`"topk_method": "best"`),
		`norm_topk_prob is "maybe"`:      config64(`"norm_topk_prob": "maybe"`),
		`routed_scaling_factor is "0"`:   config64(`"routed_scaling_factor": 0`),
	} {
		folder := saveConfig(t, contents)
		_, err := Load(folder)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, filepath.Join(folder, configName))
	}
	_, err := Load(t.TempDir())
	assert.ErrorIs(t, err, os.ErrNotExist)
}
