package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Families spell each setting differently.
var (
	hiddenKeys   = []string{"hidden_size", "d_model", "dim"}
	latentKeys   = []string{"moe_latent_size", "routed_expert_hidden_size"}
	layerKeys    = []string{"num_hidden_layers", "num_layers", "n_layers"}
	expertKeys   = []string{"n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts"}
	topKKeys     = []string{"num_experts_per_tok", "num_experts_per_token", "experts_per_token", "moe_top_k", "moe_topk", "moe_k", "top_k_experts", "n_activated_experts"}
	scoreKeys    = []string{"scoring_func", "score_function", "score_func", "moe_router_activation_func", "moe_router_activation", "expert_selection_fn"}
	groupKeys    = []string{"n_group", "num_expert_group", "num_expert_groups", "n_expert_groups"}
	topGroupKeys = []string{"topk_group", "num_expert_groups_per_tok", "n_limited_groups"}
	rescaleKeys  = []string{"norm_topk_prob", "moe_renormalize", "route_norm", "norm_expert_weight", "moe_normalize_expert_weights"}
	biasKeys     = []string{"use_routing_bias", "use_expert_bias", "moe_router_enable_expert_bias", "use_moe_router_bias", "use_load_balancing_bias"}
	factorKeys   = []string{"routed_scaling_factor", "route_scale", "routed_scale", "router_scaling_factor", "moe_router_scaling_factor", "moe_routed_scaling_factor"}
	sectionKeys  = []string{"thinker_config", "text_config", "llm_config", "language_config", "ffn_config", "moe"}

	// switchKeys turn a model's MoE layers off, whatever the number of experts says.
	switchKeys = []string{"is_moe", "enable_moe_block"}
	// offWhenNull are the keys for which null does not mean the family's default.
	offWhenNull = slices.Concat(groupKeys, topGroupKeys, rescaleKeys)
	// ignoredKeys turn on steps that Router lacks.
	ignoredKeys = []string{"moe_router_logit_softcapping", "router_bias", "moe_apply_router_weight_on_input"}
)

// unclearWidthKey is the rows' width in some families, and an expert's inner width in others.
const unclearWidthKey = "moe_hidden_size"

var scoresByName = map[string]Score{"softmax": Softmax, "sigmoid": Sigmoid, "sqrtsoftplus": SqrtSoftplus}

func fromConfig(values map[string]any) (Model, error) {
	s := &settings{values: map[string]any{}}
	s.overlay(values)
	f := s.family()
	hiddenKey, expertKey, topKKey := cmp.Or(f.widthKey, s.key(latentKeys...), s.key(hiddenKeys...)), s.key(expertKeys...), s.key(topKKeys...)
	m := Model{
		Hidden: s.count(0, hiddenKey), Experts: s.count(0, expertKeys...), TopK: s.count(f.topK, topKKeys...),
		Layers: s.count(0, s.key(layerKeys...)), ZeroExperts: s.count(f.zeroExperts, "zero_expert_num"), WeightOnInput: f.weightOnInput,
	}
	// Nemotron lists its layers, and may not count them.
	if kinds, ok := s.values["layers_block_type"].([]any); ok {
		m.Layers = cmp.Or(m.Layers, len(kinds))
	}
	switch on := s.flag(true, switchKeys...); {
	case s.err != nil:
		return Model{}, s.err
	case !on:
		return Model{}, fmt.Errorf("this is a dense model, as %s is false; give the config of an MoE model", s.key(switchKeys...))
	case m.Experts <= 1:
		return Model{}, fmt.Errorf("this is a dense model, as none of %s is above 1; give the config of an MoE model", strings.Join(expertKeys, ", "))
	case s.key(hiddenKey) == "":
		return Model{}, fmt.Errorf("%s is missing; add it", cmp.Or(hiddenKey, hiddenKeys[0]))
	case topKKey == "" && m.TopK == 0:
		return Model{}, fmt.Errorf("%s is missing; add it, with the number of experts that a token goes to", topKKeys[0])
	case m.ZeroExperts > maxExperts:
		return Model{}, fmt.Errorf("zero_expert_num is %d; set it to at most %d", m.ZeroExperts, maxExperts)
	}
	m.Rule = s.rule(f)
	m.Assumed = s.assumptions(f, m.Rule)
	if err := cmp.Or(s.err, m.checkShape(hiddenKey, expertKey, cmp.Or(topKKey, topKKeys[0]))); err != nil {
		return Model{}, err
	}
	if misfit := m.groupMisfit(); misfit != "" {
		return Model{}, fmt.Errorf("%s; correct %s and %s, or set both to 1 for no groups",
			misfit, cmp.Or(s.key(groupKeys...), groupKeys[0]), cmp.Or(s.key(topGroupKeys...), topGroupKeys[0]))
	}
	return m, nil
}

// rule lets the file's keys override the family's rule.
func (s *settings) rule(f family) Rule {
	r := f.rule
	r.Score = read(s, scoreKeys, r.Score, "softmax, sigmoid or sqrtsoftplus", func(name string) (Score, bool) {
		score, ok := scoresByName[name]
		if score == Softmax && f.rule.Score == SoftmaxOfTopK {
			return SoftmaxOfTopK, ok
		}
		return score, ok
	})
	r.Groups, r.TopGroups = s.count(r.Groups, groupKeys...), s.count(r.TopGroups, topGroupKeys...)
	switch method := cmp.Or(s.text("topk_method"), f.method); method {
	case "":
	case "noaux_tc":
		r.Bias = cmp.Or(r.Bias, SelectionBias)
	case "group_limited_greedy":
		r.Bias, r.GroupRankers = NoBias, 1
	case "greedy", "gready": // DeepSeek-V2's own default has this spelling
		r.Bias, r.Groups, r.TopGroups = NoBias, 0, 0
	default:
		s.fail("topk_method is %.40q; set it to greedy, group_limited_greedy or noaux_tc", method)
	}
	if s.flag(r.Bias != NoBias, biasKeys...) {
		r.Bias = cmp.Or(r.Bias, SelectionBias)
	} else {
		r.Bias = NoBias
	}
	switch {
	case max(r.Groups, 1) == max(r.TopGroups, 1):
		r = r.withoutGroups()
	case r.GroupRankers == 0 && r.Bias == NoBias:
		r.GroupRankers = 1
	case r.GroupRankers == 0:
		r.GroupRankers = 2
	}
	r.Rescale = s.flag(r.Rescale, rescaleKeys...) && r.Score != SoftmaxOfTopK
	if r.Factor = s.number(r.Factor, factorKeys...); float32(r.Factor) == 0 || r.Factor > maxFactor {
		key := s.key(factorKeys...)
		s.fail("%s is %.40q; set it to a positive number up to %d", key, s.text(key), maxFactor)
	}
	if f.rescalesOrScales && r.Rescale {
		r.Factor = 1
	}
	if r.Score == SparseMixer {
		r.Jitter = s.number(r.Jitter, "router_jitter_noise")
	}
	return r
}

// assumptions says what the rule rests on that neither the file nor the table gives.
func (s *settings) assumptions(f family, r Rule) string {
	var missing, notes []string
	if !f.known {
		for _, part := range []struct {
			name string
			keys []string
		}{{"score", scoreKeys}, {"bias", append([]string{"topk_method"}, biasKeys...)}, {"rescaling", rescaleKeys}} {
			if s.key(part.keys...) == "" {
				missing = append(missing, part.name)
			}
		}
		if s.key(unclearWidthKey) != "" && s.key(latentKeys...) == "" {
			missing = append(missing, "meaning of "+unclearWidthKey)
		}
	}
	if name := s.text("model_type"); len(missing) > 0 && name == "" {
		notes = append(notes, "the file gives no model_type, "+strings.Join(missing, ", "))
	} else if len(missing) > 0 {
		notes = append(notes, fmt.Sprintf("the family %.40q is unknown, and the file gives no %s", name, strings.Join(missing, ", ")))
	}
	if f.assumed != "" {
		notes = append(notes, f.assumed)
	}
	if f.rescalesOrScales && r.Rescale {
		notes = append(notes, "this family's implementations differ when "+s.key(rescaleKeys...)+" is set")
	}
	for _, key := range ignoredKeys {
		if !slices.Contains([]string{"", "0", "false"}, s.text(key)) {
			notes = append(notes, key+" is not applied")
		}
	}
	return strings.Join(notes, "; ")
}
