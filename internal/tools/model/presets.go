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
	deepSeekRule = Rule{Score: Sigmoid, Bias: SelectionBias, Groups: 8, TopGroups: 4, GroupRankers: 2, Rescale: true, Factor: 2.5}
)

var presets = []struct {
	Model
	aliases string
}{
	{Model{Name: "deepseek-v3", Hidden: 7168, Experts: 256, TopK: 8, Layers: 61, Rule: deepSeekRule}, "deepseek deepseek-r1"},
	{Model{Name: "kimi-k2", Hidden: 7168, Experts: 384, TopK: 8, Layers: 61, Rule: biasedSigmoid(2.827)}, "kimi kimi-k2-instruct"},
	{Model{Name: "qwen3-235b", Hidden: 4096, Experts: 128, TopK: 8, Layers: 94, Rule: qwen3Rule}, "qwen3 qwen3-235b-a22b"},
	{Model{Name: "qwen3-30b", Hidden: 2048, Experts: 128, TopK: 8, Layers: 48, Rule: qwen3Rule}, "qwen3-30b-a3b"},
	{Model{Name: "mixtral-8x7b", Hidden: 4096, Experts: 8, TopK: 2, Layers: 32, Rule: mixtralRule}, "mixtral mixtral-8x7b-v0.1"},
	{Model{Name: "mixtral-8x22b", Hidden: 6144, Experts: 8, TopK: 2, Layers: 56, Rule: mixtralRule}, "mixtral-8x22b-v0.1"},
	{Model{Name: "gpt-oss-120b", Hidden: 2880, Experts: 128, TopK: 4, Layers: 36, Rule: gptOSSRule}, "gpt-oss"},
	{Model{Name: "gpt-oss-20b", Hidden: 2880, Experts: 32, TopK: 4, Layers: 24, Rule: gptOSSRule}, ""},
	{Model{Name: "llama-4-maverick", Hidden: 5120, Experts: 128, TopK: 1, Layers: 48, WeightOnInput: true, Rule: llama4Rule}, "llama-4 llama-4-maverick-17b-128e llama-4-maverick-17b-128e-instruct"},
	{Model{Name: "llama-4-scout", Hidden: 5120, Experts: 16, TopK: 1, Layers: 48, WeightOnInput: true, Rule: llama4Rule}, "llama-4-scout-17b-16e llama-4-scout-17b-16e-instruct"},
}

// Default returns a model small enough to run anywhere.
func Default() Model {
	return Model{Name: "default", Hidden: 2048, Experts: 64, TopK: 6, Rule: qwen3Rule}
}

// Presets returns the names that Load knows, without their aliases.
func Presets() (names []string) {
	for _, p := range presets {
		names = append(names, p.Name)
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
