import copy

import pytest
import torch
import transformers

import moeshmem
import moeshmem.nn
from workload import raises, same

SMALL = {
    "vocab_size": 128,
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    # Large enough for the experts to decide the logits.
    "initializer_range": 0.15,
}
MODELS = {
    "deepseek_v3": {
        "n_routed_experts": 16,
        "num_experts_per_tok": 4,
        "n_group": 4,
        "topk_group": 2,
        "first_k_dense_replace": 1,
        "moe_intermediate_size": 32,
        "q_lora_rank": 32,
        "kv_lora_rank": 32,
        "qk_rope_head_dim": 16,
        "qk_nope_head_dim": 16,
        "v_head_dim": 32,
    },
    "qwen3_moe": {"num_experts": 19, "num_experts_per_tok": 4, "moe_intermediate_size": 32},
    "mixtral": {"num_local_experts": 8, "num_experts_per_tok": 2},
}


def make_model(name, **settings):
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(name, **SMALL, **settings)
    return transformers.AutoModelForCausalLM.from_config(
        config, dtype=torch.bfloat16, attn_implementation="eager"
    ).eval()


def run(model, prompt):
    """The logits, and each token's choices in every layer."""
    choices = []
    for name, module in model.named_modules():
        if name.endswith(".experts"):
            module.register_forward_pre_hook(lambda _, given: choices.append(given[1].sort()[0]))
    with torch.no_grad():
        return model(prompt).logits.flatten(0, 1).float(), torch.cat(choices, 1)


@pytest.mark.parametrize("name", MODELS)
def test_logits_match_one_process(pe, name):
    whole = make_model(name, **MODELS[name])
    model = copy.deepcopy(whole)
    random = torch.Generator().manual_seed(pe.rank)
    prompt = torch.randint(128, (16 - pe.rank % 4, 4), generator=random).to(pe.device)
    # This also loads and compiles the model's kernels, while no rank is waiting for another.
    wanted, wanted_choices = run(whole.to(pe.device), prompt)
    torch.distributed.barrier()
    with moeshmem.nn.parallelize(model, pe, max_tokens=64) as exchange:
        got, choices = run(model.to(pe.device), prompt)
        exchange.wait()

    kept = model.model.layers[-1].mlp.experts.local.down_proj
    assert len(kept) == len(exchange.local_experts)
    # Rounding can tip a later router's near tie, which changes the rest of that sequence.
    alike = (choices == wanted_choices).all(1).view(prompt.shape).cummin(1)[0].flatten()
    errors = (got - wanted).norm(dim=1) / wanted.norm(dim=1)
    print(f"{name}: worst error {errors[alike].max():.4f} in {alike.sum()} of {len(alike)} tokens")
    assert alike.float().mean() > 0.7
    assert errors[alike].max() < 0.04


def test_the_experts_work_in_a_graph(pe, gpu):
    model = make_model("mixtral", **MODELS["mixtral"], experts_implementation="batched_mm")
    with moeshmem.nn.parallelize(model, pe, max_tokens=8) as exchange, torch.no_grad():
        exchange.limit_workgroups(2)
        block = model.to(pe.device).model.layers[0].mlp
        rows = torch.zeros(1, 8, 64, dtype=torch.bfloat16, device=pe.device)
        block(rows)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = block(rows)
        rows.normal_()
        graph.replay()
        torch.testing.assert_close(out, block(rows), rtol=0.02, atol=0.05)


def test_a_compiled_layer_gives_the_same_output(world):
    model = make_model("mixtral", **MODELS["mixtral"])
    with moeshmem.PE(world, heap_bytes=1 << 22, timeout=300) as pe, torch.no_grad():
        prompt = (torch.arange(6, device=pe.device) + pe.rank)[None]
        moeshmem.nn.parallelize(model, pe, max_tokens=8)
        block = model.to(pe.device).model.layers[0].mlp
        rows = model.model.embed_tokens(prompt)
        same(torch.compile(block, backend="aot_eager")(rows), block(rows))


def test_one_ranks_experts_are_not_saved_as_the_model(pe, tmp_path):
    model = make_model("mixtral", **MODELS["mixtral"])
    with moeshmem.nn.parallelize(model, pe, 8), raises(moeshmem.UnsupportedError, "save it before"):
        model.save_pretrained(tmp_path)
    assert not list(tmp_path.glob("*.safetensors"))


def test_models_that_are_refused(pe):
    with raises(moeshmem.ArgumentError, "no module named `experts`"):
        moeshmem.nn.parallelize(make_model("llama"), pe, max_tokens=8)
    model = make_model("mixtral", **MODELS["mixtral"])
    with moeshmem.nn.parallelize(model, pe, 8), raises(moeshmem.ArgumentError, "no_grad"):
        model.to(pe.device)(torch.zeros(1, 4, dtype=torch.int64, device=pe.device))
