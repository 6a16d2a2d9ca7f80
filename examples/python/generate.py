"""Text from a transformers MoE model whose experts are spread over the processes.

    torchrun --nproc-per-node 2 generate.py ibm-granite/granite-3.1-1b-a400m-instruct

Each process takes a prompt of its own, and a GPU if there is one.
"""

import argparse
import os

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

import moeshmem
import moeshmem.nn

PROMPTS = ["The capital of France is", "Water boils at", "The largest planet is", "Two plus two is"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--tokens", type=int, default=16, help="the most to generate")
    arguments = parser.parse_args()

    dist.init_process_group("gloo")
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.bfloat16)

    config = moeshmem.nn.config_for(model, max_tokens=64)
    with moeshmem.PE(heap_bytes=config.heap_bytes(dist.get_world_size()), timeout=120) as pe:
        exchange = moeshmem.nn.parallelize(model, pe, config.max_tokens)
        model.to(pe.device)
        prompt = tokenizer(PROMPTS[pe.rank % len(PROMPTS)], return_tensors="pt").to(pe.device)
        output = model.generate(**prompt, max_new_tokens=arguments.tokens, do_sample=False)
        exchange.wait()
        print(
            f"PE {pe.rank}, with experts {exchange.local_experts}: {tokenizer.decode(output[0])!r}"
        )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
