from dataclasses import replace

import toy

import moeshmem

with moeshmem.PE(device="cpu") as pe:
    exchange = moeshmem.Exchange(pe, replace(toy.CONFIG, layout="masked", lanes=2))
    seeds = [2 * pe.rank, 2 * pe.rank + 1]

    batches = [exchange.dispatch_send(*toy.tokens(seeds[lane]), lane=lane) for lane in (0, 1)]
    for batch in batches:
        exchange.dispatch_receive(batch)
        batch.results.copy_(batch.rows @ toy.MATRICES[exchange.local_experts])
        exchange.combine_send(batch)
    outputs = [exchange.combine_receive(batch) for batch in batches]

    exchange.wait()
    for y, seed in zip(outputs, seeds, strict=True):
        toy.check(y, seed)
    toy.say(pe.rank, "both micro-batches are right")
