package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Families spell each setting differently. The first key that is set counts.
var (
	hiddenKeys  = []string{"hidden_size", "d_model"}
	expertKeys  = []string{"n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts"}
	topKKeys    = []string{"num_experts_per_tok", "num_experts_per_token", "experts_per_token", "moe_top_k", "moe_topk", "moe_k", "top_k_experts"}
	scoreKeys   = []string{"scoring_func", "score_function", "score_func", "moe_router_activation_func"}
	groupKeys   = []string{"n_group", "num_expert_group"}
	rescaleKeys = []string{"norm_topk_prob", "moe_renormalize"}
	biasKeys    = []string{"use_routing_bias", "use_expert_bias", "moe_router_enable_expert_bias"}
	sectionKeys = []string{"thinker_config", "text_config", "llm_config", "language_config", "ffn_config"}
)

// A config reads settings from a config.json, and keeps the first error.
type config struct {
	values map[string]any
	err    error
}

func fromConfig(values map[string]any) (Model, error) {
	c := &config{values: map[string]any{}}
	c.overlay(values)
	hiddenKey, expertKey, topKKey := c.key(hiddenKeys...), c.agreedKey(expertKeys), c.agreedKey(topKKeys)
	m := Model{Hidden: c.count(hiddenKey), Experts: c.count(expertKey), TopK: c.count(topKKey)}
	switch {
	case c.err != nil:
		return Model{}, c.err
	case m.Experts <= 1:
		return Model{}, fmt.Errorf("this is a dense model, as none of %s is above 1; give the config of an MoE model", strings.Join(expertKeys, ", "))
	case hiddenKey == "":
		return Model{}, fmt.Errorf("%s is missing; add it", hiddenKeys[0])
	case topKKey == "":
		return Model{}, fmt.Errorf("%s is missing; add it, with the number of experts that a token goes to", topKKeys[0])
	}
	family := c.word("model_type")
	m.Rule, m.WeightOnInput = c.rule(family), strings.HasPrefix(family, "llama4")
	return m.withUsableGroups(), cmp.Or(c.err, m.checkShape(hiddenKey, expertKey, topKKey))
}

// overlay takes in all but nulls, and lets a language model's section override what surrounds it.
func (c *config) overlay(values map[string]any) {
	for _, spellings := range [][]string{hiddenKeys, expertKeys, topKKeys} {
		if slices.ContainsFunc(spellings, func(key string) bool { return values[key] != nil }) {
			for _, key := range spellings {
				delete(c.values, key)
			}
		}
	}
	for key, value := range values {
		if value != nil {
			c.values[key] = value
		}
	}
	for _, key := range sectionKeys {
		if section, ok := values[key].(map[string]any); ok {
			c.overlay(section)
		}
	}
}

// agreedKey is key, for a count that must be the same under all its spellings.
func (c *config) agreedKey(keys []string) string {
	first := c.key(keys...)
	for _, key := range keys {
		if c.values[key] != nil && c.count(key) != c.count(first) {
			c.err = cmp.Or(c.err, fmt.Errorf("%s is %d but %s, which means the same, is %d; make them equal, or remove one",
				first, c.count(first), key, c.count(key)))
		}
	}
	return first
}

// familyRule is what a family's code does where its config is silent.
func familyRule(family string) Rule {
	is := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(family, prefix) })
	}
	switch {
	case is("mixtral", "granitemoe"):
		return mixtralRule
	case is("gpt_oss"):
		return gptOSSRule
	case is("llama4"):
		return llama4Rule
	case is("deepseek_v3", "kimi", "glm4", "glm_moe", "dots1", "nemotron_h"):
		return Rule{Score: Sigmoid, Bias: SelectionBias, Rescale: true, Factor: 1}
	case is("deepseek", "qwen2_moe", "qwen3_moe", "olmoe", "jamba"):
		return Rule{Score: Softmax, Factor: 1}
	}
	return qwen3Rule
}

func (c *config) rule(family string) Rule {
	r := familyRule(family)
	switch key := c.key(scoreKeys...); c.word(key) {
	case "":
	case "sigmoid":
		r.Score = Sigmoid
	case "softmax":
		if r.Score == Sigmoid {
			r.Score = Softmax
		}
	default:
		c.reject(key, "softmax or sigmoid")
	}
	if c.flag(c.key(biasKeys...), false) {
		r.Bias = SelectionBias
	}
	r.Groups, r.TopGroups, r.GroupRankers = c.count(c.key(groupKeys...)), c.count("topk_group"), 2
	switch c.word("topk_method") {
	case "":
	case "noaux_tc":
		r.Bias = SelectionBias
	case "group_limited_greedy":
		r.Bias, r.GroupRankers = NoBias, 1
	case "greedy", "gready": // DeepSeek-V2's own default has this spelling
		r.Bias, r.Groups = NoBias, 0
	default:
		c.reject("topk_method", "greedy, group_limited_greedy or noaux_tc")
	}
	r.Rescale = c.flag(c.key(rescaleKeys...), r.Rescale)
	// DeepSeek-V2 applies its factor only to weights that it has not rescaled.
	if family != "deepseek_v2" || !r.Rescale {
		r.Factor = c.factor("routed_scaling_factor")
	}
	return r
}

// key returns the first of the keys that is set, or "".
func (c *config) key(keys ...string) string {
	for _, key := range keys {
		if c.values[key] != nil {
			return key
		}
	}
	return ""
}

// word spells a value in lower case, so that 8 and "8" read alike; "" if unset.
func (c *config) word(key string) string {
	if key == "" || c.values[key] == nil {
		return ""
	}
	spell := func(value any) string { return strings.ToLower(strings.TrimSpace(fmt.Sprint(value))) }
	// Some families repeat a setting for each layer.
	if each, _ := c.values[key].([]any); len(each) > 0 {
		if first := spell(each[0]); !slices.ContainsFunc(each, func(value any) bool { return spell(value) != first }) {
			return first
		}
	}
	return spell(c.values[key])
}

func (c *config) count(key string) int {
	x, err := strconv.ParseFloat(cmp.Or(c.word(key), "0"), 64)
	if err != nil || x != math.Trunc(x) || x < 0 || x > math.MaxInt32 {
		c.reject(key, "a whole number, not negative")
		return 0
	}
	return int(x)
}

func (c *config) factor(key string) float64 {
	x, err := strconv.ParseFloat(cmp.Or(c.word(key), "1"), 64)
	if err != nil || math.IsNaN(x) || x <= 0 || x > math.MaxFloat32 {
		c.reject(key, "a positive number")
	}
	return x
}

func (c *config) flag(key string, unset bool) bool {
	on, err := strconv.ParseBool(cmp.Or(c.word(key), strconv.FormatBool(unset)))
	if err != nil {
		c.reject(key, "true or false")
	}
	return on
}

func (c *config) reject(key, want string) {
	c.err = cmp.Or(c.err, fmt.Errorf("%s is %.40q; set it to %s", key, c.word(key), want))
}
