from dataclasses import replace

import toy

import moeshmem

with moeshmem.PE(device="cpu") as pe:
    exchange = moeshmem.Exchange(pe, replace(toy.CONFIG, layout="expert"))
    x, ids, weights = toy.tokens(seed=pe.rank)

    batch = exchange.dispatch(x, ids, weights)
    offsets, counts = batch.offsets.tolist(), batch.counts.tolist()
    for expert, first, count in zip(exchange.local_experts, offsets, counts, strict=True):
        rows = slice(first, first + count)
        batch.results[rows] = batch.rows[rows] @ toy.MATRICES[expert]
        toy.say(pe.rank, f"expert {expert} has {count} rows, from row {first}")
    y = exchange.combine(batch)

    exchange.wait()
    toy.check(y, seed=pe.rank)
    toy.say(pe.rank, "the output is right")
