from dataclasses import replace

import toy

import moeshmem

with moeshmem.PE(device="cpu") as pe:
    exchange = moeshmem.Exchange(pe, replace(toy.CONFIG, layout="masked", rows="fp8"))

    batch = exchange.dispatch(*toy.tokens(seed=pe.rank))
    rows = batch.rows.float() * batch.scales.repeat_interleave(128, dim=-1)
    batch.results.copy_(rows.bfloat16() @ toy.MATRICES[exchange.local_experts])
    y = exchange.combine(batch)

    exchange.wait()
    toy.check(y, seed=pe.rank, tolerance=0.05)
    toy.say(pe.rank, f"{batch.rows.dtype} {[*batch.rows.shape]}, scales {[*batch.scales.shape]}")
