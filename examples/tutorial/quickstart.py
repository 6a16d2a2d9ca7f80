import torch

import moeshmem

config = moeshmem.Config(hidden=2048, experts=8, top_k=2, max_tokens=16, layout="expert")
with moeshmem.PE(device="cpu") as pe:  # A processing element (PE) is one rank.
    exchange = moeshmem.Exchange(pe, config)
    x = torch.randn(16, 2048, dtype=torch.bfloat16)
    scores, ids = torch.randn(16, 8).topk(2)  # Your router goes here.

    batch = exchange.dispatch(x, ids, scores.softmax(1))
    batch.results.copy_(2 * batch.rows)  # Your experts go here.
    y = exchange.combine(batch)

    exchange.wait()
    torch.testing.assert_close(y, 2 * x)
    if pe.rank == 0:
        print(f"{pe.size} ranks exchanged their tokens")
