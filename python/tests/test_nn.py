import copy

import pytest
import torch
import transformers
from transformers.integrations.finegrained_fp8 import FP8Experts
from transformers.integrations.moe import use_experts_implementation

import moeshmem
import moeshmem.nn
from workload import raises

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
    "gemma4_text": {
        "enable_moe_block": True,
        "num_experts": 8,
        "top_k_experts": 2,
        "moe_intermediate_size": 32,
        "head_dim": 16,
        "global_head_dim": 16,
        "vocab_size_per_layer_input": 128,
        "hidden_size_per_layer_input": 8,
    },
}


def make_model(name, dtype=torch.bfloat16, **settings):
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(name, **SMALL | settings)
    return transformers.AutoModelForCausalLM.from_config(
        config, dtype=dtype, attn_implementation="eager"
    ).eval()


def mixtral(**settings):
    return make_model("mixtral", **MODELS["mixtral"] | settings)


def llama4(top_k, layers=1):
    sizes = {"intermediate_size_mlp": 32, "head_dim": 16, "num_hidden_layers": layers}
    return make_model("llama4_text", num_local_experts=5, num_experts_per_tok=top_k, **sizes)


def pruned():
    """Its layers differ in their experts and choices, and the last has none on some ranks."""
    model = mixtral()
    for n, (experts, top_k) in {1: (5, 3), 2: (1, 1)}.items():
        other = mixtral(num_local_experts=experts, num_experts_per_tok=top_k)
        model.model.layers[n].mlp = other.model.layers[n].mlp
    return model


def shared():
    model = mixtral(num_hidden_layers=2)
    model.model.layers[1].mlp.experts = model.model.layers[0].mlp.experts
    return model


def latent():
    sizes = {"moe_latent_size": 24, "moe_intermediate_size": 32, "n_routed_experts": 4}
    sizes["moe_shared_expert_intermediate_size"] = 8
    return make_model("nemotron_h", layers_block_type=["moe"], num_hidden_layers=1, **sizes)


def blocks(model):
    return [module for module in model.modules() if hasattr(module, "experts")]


def call(block, rows):
    out = block(rows)
    return out[0] if isinstance(out, tuple) else out


def close(got, wanted):
    assert got.dtype == wanted.dtype
    assert (got - wanted).float().norm() <= 0.02 * wanted.float().norm()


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

    kept = blocks(model)[-1].experts.local.down_proj
    assert len(kept) == len(exchange.local_experts)
    # Rounding can tip a later router's near tie, which changes the rest of that sequence.
    alike = (choices == wanted_choices).all(1).view(prompt.shape).cummin(1)[0].flatten()
    errors = (got - wanted).norm(dim=1) / wanted.norm(dim=1)
    print(f"{name}: worst error {errors[alike].max():.4f} in {alike.sum()} of {len(alike)} tokens")
    assert alike.float().mean() > 0.7
    assert errors[alike].max() < 0.04


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: llama4(1), id="llama4"),
        pytest.param(lambda: llama4(2), id="llama4-top2"),
        pytest.param(lambda: mixtral(dtype=torch.float16, num_hidden_layers=1), id="fp16"),
        pruned,
        shared,
        latent,
    ],
)
def test_each_block_and_its_gradients_match_one_process(patient_pe, make):
    pe, whole, model = patient_pe, make().to(patient_pe.device), make()
    shape, random = (pe.size, 2, 6, 64), torch.Generator().manual_seed(2)
    rows, pulls = (torch.randn(shape, generator=random).to(pe.device, model.dtype) for _ in "ab")

    def step(block, rank):
        given = rows[rank, :1].clone().requires_grad_()
        out = call(block, given)
        out.backward(pulls[rank, :1].view_as(out))
        return out, given.grad

    with moeshmem.nn.parallelize(model, pe, max_tokens=6):
        for plain, block in zip(blocks(whole), blocks(model.to(pe.device)), strict=True):
            wanted = [step(plain, rank) for rank in range(pe.size)][pe.rank]
            for got, each in zip(step(block, pe.rank), wanted, strict=True):
                close(got, each)
            with torch.no_grad():
                close(call(block, rows[pe.rank, :1]), wanted[0])
            counts = [len(part) for part in plain.experts.down_proj.tensor_split(pe.size)]
            wanted = plain.experts.down_proj.grad.split(counts)[pe.rank]
            close(block.experts.local.down_proj.grad, wanted)


def swiglu(fp8=None, **settings):
    """With `fp8` it is a checkpoint of that format, which is returned with the same in BF16."""
    sizes = {"hidden_size": 128, "moe_intermediate_size": 128, "num_hidden_layers": 2}
    sizes |= {"num_experts": 3, "num_experts_per_tok": 2}
    plain = make_model("qwen3_moe", **sizes | settings)
    model = copy.deepcopy(plain)
    for block, other in zip(blocks(model), blocks(plain), strict=True) if fp8 else ():
        kind = use_experts_implementation(FP8Experts)
        block.experts = kind(model.config, block_size=(128, 128))
        for name, values in other.experts.named_parameters():
            scales = getattr(block.experts, f"{name}_scale_inv").data.fill_(2**-6)
            scales[1] = 2**-4
            getattr(block.experts, name).data = (values.data / scales[:, :1]).to(fp8)
            values.data = (getattr(block.experts, name).float() * scales[:, :1]).bfloat16()
    return model, plain


@pytest.mark.parametrize("fp8", [False, True])
def test_an_overlapped_layer_takes_the_place_of_plain_swiglu(patient_pe, fp8):
    pe = patient_pe
    model, whole = swiglu(pe.fp8 if fp8 else None)
    rows = torch.randn(1, 5, 128, generator=torch.Generator().manual_seed(pe.rank))
    rows = rows.to(pe.device, whole.dtype)
    with moeshmem.nn.parallelize(model, pe, 5, overlap=True) as exchange, torch.no_grad():
        assert exchange.config == moeshmem.nn.config_for(swiglu(fp8 and pe.fp8)[0], 5, overlap=True)
        for block, plain in zip(
            *(blocks(each.to(pe.device)) for each in (model, whole)), strict=True
        ):
            assert len(block.experts.local.down) == len(exchange.local_experts)
            got, wanted = call(block, rows), call(plain, rows)
            assert (got - wanted).float().norm() < (0.08 if fp8 else 0.02) * wanted.float().norm()
        if not fp8:
            prompt = torch.arange(3, device=pe.device)[None]
            assert model.generate(prompt, max_new_tokens=1 + pe.rank % 2).size(1) == 4 + pe.rank % 2


def test_overlap_refuses_experts_that_it_would_compute_wrongly(pe):
    clamped, _ = swiglu(pe.fp8)
    blocks(clamped)[1].experts.limit = 7.0
    for model, words in [
        (swiglu(hidden_act="gelu")[0], "another activation"),
        (clamped, "another activation"),
        (swiglu(moe_intermediate_size=64)[0], r"has weights of \[\(\(3, 128, 128\)"),
        (swiglu()[0].half(), "torch.float16"),
        (llama4(1), "transposed"),
        (make_model("gpt_oss", num_local_experts=2, num_experts_per_tok=1), "gate_up_proj_bias"),
    ]:
        with raises(moeshmem.ArgumentError, f"{words}.*leave overlap off"):
            moeshmem.nn.parallelize(model, pe, 8, overlap=True)
        assert not any(hasattr(block.experts, "exchange") for block in blocks(model))


def test_experts_learn_behind_frozen_layers_though_some_ranks_get_no_rows(pe):
    whole, model = (mixtral(num_hidden_layers=1) for _ in "ab")
    rows = torch.randn(4, 64, generator=torch.Generator().manual_seed(3)).to(pe.device).bfloat16()
    ids = torch.zeros(4, 1, dtype=torch.int64, device=pe.device)
    with moeshmem.nn.parallelize(model, pe, max_tokens=4):
        plain, experts = (blocks(each.to(pe.device))[0].experts for each in (whole, model))
        for each in plain, experts:
            each(rows, ids, torch.ones_like(rows[:, :1])).sum().backward()
    wanted = (pe.size * plain.down_proj.grad).tensor_split(pe.size)[pe.rank]
    close(experts.local.down_proj.grad, wanted)


def test_ranks_generate_for_as_long_as_each_needs(patient_pe):
    pe, model = patient_pe, mixtral(num_hidden_layers=2, eos_token_id=None)
    prompt = (torch.arange(3 + pe.rank, device=pe.device) + 7 * pe.rank)[None]
    options = {"do_sample": False, "return_dict_in_generate": True, "output_logits": True}
    with moeshmem.nn.parallelize(model, pe, max_tokens=64):
        model.to(pe.device)
        together = model.generate(prompt, max_new_tokens=5, **options)
        for steps in 1 + 2 * (pe.rank % 3), 5 - 2 * (pe.rank % 3):
            apart = model.generate(prompt, max_new_tokens=steps, **options)
            # Without this, a rank's next generate could stand in for the steps it left out.
            pe.barrier()
            assert len(apart.logits) == steps
            close(torch.cat(apart.logits), torch.cat(together.logits[:steps]))

        kind = moeshmem.MismatchError if pe.rank else ValueError
        with pytest.raises(kind):
            model.generate(prompt, max_new_tokens=2 if pe.rank else -1)
        close(model.generate(prompt, max_new_tokens=1, **options).logits[0], together.logits[0])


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


def test_a_whole_model_compiles_into_one_graph(patient_pe):
    pe, model = patient_pe, mixtral(num_hidden_layers=1, experts_implementation="batched_mm")
    prompt = (torch.arange(6, device=pe.device) + pe.rank)[None]
    with moeshmem.nn.parallelize(model, pe, max_tokens=8), torch.no_grad():
        compiled = torch.compile(model.to(pe.device), backend="aot_eager", fullgraph=True)
        close(compiled(prompt, use_cache=False).logits, model(prompt).logits)


def test_llama4s_blocks_share_one_compiled_graph(patient_pe):
    pe, model = patient_pe, llama4(1, layers=2)
    rows = torch.randn(1, 6, 64, generator=torch.Generator().manual_seed(pe.rank))
    rows = rows.to(pe.device, model.dtype)
    wanted = [call(block, rows) for block in blocks(model.to(pe.device))]
    compiled = torch.compile(call, backend="aot_eager", fullgraph=True)
    with moeshmem.nn.parallelize(model, pe, max_tokens=8), torch.no_grad():
        for n, block in enumerate(blocks(model)):
            with torch.compiler.set_stance("fail_on_recompile" if n else "default"):
                close(compiled(block, rows), wanted[n])


def test_one_ranks_experts_are_not_saved_as_the_model(pe, tmp_path):
    model = make_model("mixtral", **MODELS["mixtral"])
    with moeshmem.nn.parallelize(model, pe, 8), raises(moeshmem.UnsupportedError, "save it before"):
        model.save_pretrained(tmp_path)
    assert not list(tmp_path.glob("*.safetensors"))


def test_models_that_are_refused(pe):
    with raises(moeshmem.ArgumentError, "no module named `experts`"):
        moeshmem.nn.parallelize(make_model("llama"), pe, max_tokens=8)
    model = mixtral()
    with moeshmem.nn.parallelize(model, pe, 8), raises(moeshmem.ArgumentError, "already"):
        moeshmem.nn.parallelize(model, pe, 8)


def with_an_odd_last_layer():
    model = mixtral()
    blocks(model)[-1].experts.forward = lambda rows: rows
    return model


def with_a_smaller_last_layer():
    model = mixtral()
    model.model.layers[-1].mlp = blocks(mixtral(num_local_experts=4))[0]
    return model


@pytest.mark.usefixtures("several")
@pytest.mark.parametrize(
    ("make", "words"),
    [(with_an_odd_last_layer, "layers.2.mlp.experts is a"), (with_a_smaller_last_layer, "differ")],
)
def test_if_one_rank_is_refused_no_model_changes(pe, make, words):
    model = mixtral() if pe.rank else make()
    before = copy.deepcopy(model.state_dict())
    with raises(moeshmem.Error, None if pe.rank else words):
        moeshmem.nn.parallelize(model, pe, 8)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
