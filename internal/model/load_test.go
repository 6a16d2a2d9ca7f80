package model

import (
	"os"
	"path/filepath"
	"runtime"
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

// defaultForms all describe the default model.
func defaultForms() []string {
	clean := config64(`"a": 1`)
	return []string{
		"\ufeff" + strings.ReplaceAll(clean, ",", ",\r\n"),
		"\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"```json\n// mine\n" + config64(`"url": "a//b", # edited`+"\n") + "\n```\n",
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
		assert.Equal(t, want, mustLoad(t, saveConfig(t, contents)))
	}
}

// badConfigs maps a part of each message to a file that earns it.
func badConfigs() map[string]string {
	withExperts := func(count string) string { return strings.Replace(config64(`"a": 1`), "64", count, 1) }
	return map[string]string{
		"is empty":                       "\n",
		"not a text file":                "\x08\x00{",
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
