package model

import (
	"slices"
	"strings"
)

var (
	qwen3Rule    = Rule{Score: Softmax, Rescale: true, Factor: 1}
	mixtralRule  = Rule{Score: SoftmaxOfTopK, Factor: 1}
	gptOSSRule   = Rule{Score: SoftmaxOfTopK, Bias: LogitBias, Factor: 1}
	llama4Rule   = Rule{Score: Sigmoid, Factor: 1}
	kimiK2Rule   = Rule{Score: Sigmoid, Bias: SelectionBias, Rescale: true, Factor: 2.827}
	deepSeekRule = Rule{Score: Sigmoid, Bias: SelectionBias, Groups: 8, TopGroups: 4, GroupRankers: 2, Rescale: true, Factor: 2.5}
)

var presets = []struct {
	Model
	aliases string
}{
	{Model{"deepseek-v3", 7168, 256, 8, false, deepSeekRule}, "deepseek deepseek-r1"},
	{Model{"kimi-k2", 7168, 384, 8, false, kimiK2Rule}, "kimi kimi-k2-instruct"},
	{Model{"qwen3-235b", 4096, 128, 8, false, qwen3Rule}, "qwen3 qwen3-235b-a22b"},
	{Model{"qwen3-30b", 2048, 128, 8, false, qwen3Rule}, "qwen3-30b-a3b"},
	{Model{"mixtral-8x7b", 4096, 8, 2, false, mixtralRule}, "mixtral mixtral-8x7b-v0.1"},
	{Model{"mixtral-8x22b", 6144, 8, 2, false, mixtralRule}, "mixtral-8x22b-v0.1"},
	{Model{"gpt-oss-120b", 2880, 128, 4, false, gptOSSRule}, "gpt-oss"},
	{Model{"gpt-oss-20b", 2880, 32, 4, false, gptOSSRule}, ""},
	{Model{"llama-4-maverick", 5120, 128, 1, true, llama4Rule}, "llama-4 llama-4-maverick-17b-128e llama-4-maverick-17b-128e-instruct"},
	{Model{"llama-4-scout", 5120, 16, 1, true, llama4Rule}, "llama-4-scout-17b-16e llama-4-scout-17b-16e-instruct"},
}

// Default returns a model small enough to run anywhere.
func Default() Model {
	return Model{Name: "default", Hidden: 2048, Experts: 64, TopK: 6, Rule: qwen3Rule}
}

// Presets returns the names that Load knows, without their aliases.
func Presets() []string {
	names := make([]string, len(presets))
	for i, p := range presets {
		names[i] = p.Name
	}
	return names
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

func findPreset(name string) (Model, bool) {
	matches := func(known string) bool { return strings.EqualFold(separators.Replace(known), separators.Replace(name)) }
	for _, p := range presets {
		if matches(p.Name) || slices.ContainsFunc(strings.Fields(p.aliases), matches) {
			return p.Model, true
		}
	}
	return Default(), matches(Default().Name)
}
