package model

import (
	"math"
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

// A family holds the defaults that a model's code applies to settings that its configuration omits.
type family struct {
	names string // each model_type, less any _text at its end
	rule  Rule

	method           string // the default topk_method
	widthKey         string // the key of the rows' width, if that is the family's own
	topK             int    // if the code fixes it
	zeroExperts      int
	weightOnInput    bool
	rescalesOrScales bool   // the factor applies only to weights that are not rescaled
	assumed          string // how rule falls short of the code
	known            bool
}

var softmaxRule = Rule{Score: Softmax, Factor: 1}

// biasedSigmoid is DeepSeek-V3's rule without its groups.
func biasedSigmoid(factor float64) Rule {
	return Rule{Score: Sigmoid, Bias: SelectionBias, Rescale: true, Factor: factor}
}

const dropsNone = "no token is dropped at an expert's capacity"

// families follows the routers and the default settings of transformers 5.27.
// Names match whole, since deepseek_v4 does not route as deepseek_v3 does.
var families = []family{
	{names: "flex_olmo jamba olmoe qwen2_moe qwen3_moe qwen3_omni_moe_talker", rule: softmaxRule},
	{names: "dbrx diffusion_gemma gemma4 hunyuan_v1_moe lara_mini mellum qwen3_5_moe qwen3_next qwen3_omni_moe qwen3_vl_moe qwen4_exp qwen4_moe", rule: qwen3Rule},
	{names: "aria granitemoe granitemoe_swa granitemoehybrid granitemoeshared jetmoe minimax mixtral", rule: mixtralRule},
	{names: "cohere2_moe", rule: Rule{Score: SoftmaxOfTopK, Rescale: true, Factor: 1}},
	{names: "gpt_oss openai_privacy_filter", rule: gptOSSRule},
	{names: "mistral4 mistral_large4", rule: Rule{Score: Softmax, GroupRankers: 2, Rescale: true, Factor: 1}},
	{names: "deepseek_ocr2 deepseek_v2 unlimited_ocr", rule: softmaxRule, method: "greedy", rescalesOrScales: true},
	{names: "ernie4_5_moe ernie4_5_vl_moe", rule: Rule{Score: Softmax, Bias: SelectionBias, Rescale: true, Factor: 1}},
	{names: "longcat_flash", rule: Rule{Score: Softmax, Bias: SelectionBias, Factor: 6}, zeroExperts: 256},
	{names: "zaya", rule: Rule{Score: Softmax, Bias: SelectionBias, Factor: 1}, zeroExperts: 1},
	{names: "switch_transformers", rule: softmaxRule, topK: 1, assumed: dropsNone},
	{names: "nllb-moe", rule: qwen3Rule, topK: 2, assumed: dropsNone},
	{names: "phimoe", rule: Rule{Score: SparseMixer, Jitter: 0.01, Factor: 1}},

	{names: "llama4", rule: llama4Rule, weightOnInput: true},
	{names: "flint", rule: Rule{Score: Sigmoid, Rescale: true, Factor: 1}},
	{names: "kolibri1 kolibri1_1", rule: Rule{Score: Sigmoid, Bias: LogitSelectionBias, Factor: 1}},
	{names: "dots1", rule: Rule{Score: Sigmoid, Bias: SelectionBias, Factor: 1}},
	{names: "axk1 bailing_hybrid beam deepseek_v3 deepseek_v32", rule: deepSeekRule},
	{names: "afmoe dots3_note dots3_note_vision_encoder glm4_moe glm4v_moe kimi_k2 laguna lfm2_moe mimo_v2_flash minimax_m2 nemotron_h solar_open step3p5 step3p7", rule: biasedSigmoid(1)},
	{names: "muse_spark", rule: biasedSigmoid(1), widthKey: unclearWidthKey},
	{names: "glm4_moe_lite", rule: biasedSigmoid(1.8)},
	{names: "minimax_m3_vl", rule: biasedSigmoid(2)},
	{names: "kimi_linear", rule: biasedSigmoid(2.446)},
	{names: "axk2 exaone_moe glm5_next glm_moe_dsa param2moe sarvam_mla sarvam_moe", rule: biasedSigmoid(2.5)},
	{names: "hy_v3", rule: biasedSigmoid(2.826)},
	{names: "hy_v4 hy_v4_vl", rule: biasedSigmoid(2.827)},
	{names: "ergo", rule: biasedSigmoid(2 * math.Sqrt2)},
	{names: "minicpm5_moe", rule: biasedSigmoid(3.66)},
	{names: "inkling2 inkling2_loop", rule: biasedSigmoid(8)},
	{names: "inkling", rule: biasedSigmoid(8), assumed: "the shared experts take no part in the rescaling"},

	{names: "deepseek_v4", rule: Rule{Score: SqrtSoftplus, Bias: SelectionBias, Rescale: true, Factor: 1.5}},
}

// family finds the table's row. Mistral's and DeepSeek's own formats have no
// model_type, and are recognised by their keys.
func (s *settings) family() family {
	name := strings.TrimSuffix(s.text("model_type"), "_text")
	for _, f := range families {
		if f.known = slices.Contains(strings.Fields(f.names), name); f.known {
			return f
		}
	}
	_, hasSection := s.values["moe"].(map[string]any)
	switch ownFormat := name == "" && s.key("dim") != ""; {
	case ownFormat && s.key("n_activated_experts") != "":
		return s.deepSeekFamily()
	case ownFormat && hasSection:
		return s.mistralFamily()
	}
	return family{rule: qwen3Rule}
}

// deepSeekFamily follows the inference code that DeepSeek publishes with its models.
func (s *settings) deepSeekFamily() family {
	f, score := family{rule: softmaxRule, known: true}, s.text(s.key(scoreKeys...))
	if score != "" && score != "softmax" {
		f.rule = biasedSigmoid(1)
	}
	// V3's code has a bias if the model has V3's width, and V4's always has one.
	if score != "sqrtsoftplus" && (score == "sigmoid") != (s.count(0, "dim") == 7168) {
		f.assumed = "the file does not say whether there is a bias"
	}
	return f
}

// mistralFamily follows mistral-inference, and vLLM for the keys of later models.
func (s *settings) mistralFamily() family {
	f := family{rule: mixtralRule, known: true}
	if s.key("routed_scale", "num_expert_groups", "num_shared_experts") != "" {
		f.rule = qwen3Rule
	}
	if strategy := s.text("renorm_strategy"); strategy != "" && strategy != "weights" {
		f.assumed = "renorm_strategy is not applied"
	}
	return f
}
