"""Experts move and gain replicas while steps go on, and every output stays right."""

import pytest
import torch
import torch.distributed as dist

import moeshmem
from moeshmem import balance, shmem
from workload import raises, same

HIDDEN, TOKENS, PER_PE = 256, 64, 4


class Layer:
    """Expert e multiplies by the first row of its matrix, and adds its bias."""

    def __init__(self, pe, **options):
        self.pe, experts, slots = pe, PER_PE * pe.size, 2 * PER_PE * pe.size
        self.random = torch.Generator().manual_seed(1)
        self.all = [
            torch.randint(1, 9, (experts, *shape), generator=self.random).bfloat16().to(pe.device)
            for shape in [(HIDDEN, HIDDEN), ()]
        ]
        self.random.manual_seed(2 + pe.rank)
        self.weights = [
            shmem.empty(pe, (2 * PER_PE, HIDDEN, HIDDEN), torch.bfloat16).fill_(torch.nan),
            torch.full((2 * PER_PE,), torch.nan, dtype=torch.bfloat16, device=pe.device),
        ]
        for mine, whole in zip(self.weights, self.all, strict=True):
            mine[:PER_PE] = whole[pe.rank * PER_PE :][:PER_PE]
        self.config = balance.Config(experts=experts, slots=slots, **options)
        self.balancer = balance.Balancer(pe, self.config, self.weights)
        blocks = torch.arange(experts).view(-1, PER_PE)
        first = torch.cat([blocks, torch.full_like(blocks, -1)], 1).flatten()
        self.balancer.adopt(balance.Placement(first))
        shape = moeshmem.Config(
            hidden=HIDDEN, experts=slots, top_k=1, max_tokens=TOKENS, layout="expert"
        )
        self.exchange = moeshmem.Exchange(pe, shape)

    def step(self):
        """Three tokens in four choose expert 0. It returns the ids."""
        b, device = self.balancer, self.pe.device
        rows = torch.randint(-8, 9, (TOKENS, HIDDEN), generator=self.random).bfloat16().to(device)
        ids = torch.randint(self.config.experts, (TOKENS,), generator=self.random).to(device)
        ids[TOKENS // 4 :] = 0
        batch = self.exchange.dispatch(rows, ids[:, None], replicas=b.replicas, load=b.counters)
        local = (batch.ids - b.local_slots.start).clamp(min=0)
        results = batch.rows * self.weights[0][local, 0] + self.weights[1][local, None]
        out = self.exchange.combine(batch, results=results)
        same(out, rows * self.all[0][ids, 0] + self.all[1][ids, None])
        return ids.cpu()

    def busiest(self):
        self.balancer.load()
        for _ in range(4):
            self.step()
        most = self.balancer.counters.sum().cpu()
        dist.all_reduce(most, dist.ReduceOp.MAX)
        return most.item() / (4 * TOKENS)

    def check_weights(self):
        held = self.balancer.placement().experts[self.balancer.local_slots].to(self.pe.device)
        for mine, whole in zip(self.weights, self.all, strict=True):
            same(mine[held >= 0], whole[held[held >= 0]])


@pytest.fixture
def own_pe(world, several):
    with moeshmem.PE(world, heap_bytes=1 << 25) as pe:
        yield pe


def test_a_move_evens_out_the_load(own_pe):
    layer = Layer(own_pe)
    with layer.balancer as b:
        counts = layer.step().bincount(minlength=layer.config.experts)
        dist.all_reduce(counts)
        same(b.load(), counts)
        assert layer.busiest() > 1.5
        table = b.replicas
        b.move(planned := b.plan(b.load()))
        layer.step()
        while not b.ready():
            layer.step()
        b.commit()
        layer.check_weights()
        assert layer.busiest() < 1.15
    same(table.cpu(), balance.table(layer.config, planned, own_pe.rank, own_pe.size))
    with raises(moeshmem.ClosedError, "closed"):
        b.load()


def test_a_pe_without_weights_is_filled(own_pe):
    layer = Layer(own_pe, redundant=True)
    for loses_weights in (False, own_pe.rank == 0):
        if loses_weights:
            layer.balancer.close()
            emptied = [each.fill_(torch.nan) for each in layer.weights]
            layer.balancer = balance.Balancer(own_pe, layer.config, emptied)
        layer.balancer.recover()
        layer.step()
        layer.balancer.move(layer.balancer.plan())
        layer.balancer.commit()
        layer.check_weights()
        assert (layer.balancer.placement().experts >= 0).all()


def test_a_refused_call_fails_on_every_pe(own_pe):
    layer = Layer(own_pe)
    b, slots = layer.balancer, layer.config.slots
    for bad, words in [
        (None, "give a balance.Placement"),
        (balance.Placement([0]), f"give {slots} integers"),
        (balance.Placement([0.5] * slots), "0.5"),
        (balance.Placement([1 << 32] * slots), "32 bits"),
        (balance.Placement([0] * slots), "leaves out expert 1"),
    ]:
        mine = (moeshmem.ArgumentError, words) if own_pe.rank else (moeshmem.MismatchError, "refus")
        with raises(*mine):
            b.move(bad if own_pe.rank else b.plan())
    with raises(moeshmem.ArgumentError, "call balancer.move first"):
        b.commit()
    with raises(moeshmem.ArgumentError, "8 slots first"):
        balance.Balancer(own_pe, layer.config, [layer.weights[0][1:]])
    layer.step()


def test_planning_needs_no_pe():
    config = balance.Config(experts=4, slots=16, redundant=True)
    planned = balance.plan(config, 4, [9, 1, 1, 1], machines=[0, 0, 1, 1], masked=[1])
    by_pe = planned.experts.view(4, 4)
    assert sorted(by_pe[0].tolist()) == [0, 1, 2, 3]
    assert by_pe[1].tolist() == [-1] * 4
    assert set(by_pe[2:].flatten().tolist()) >= {0, 1, 2, 3}
    with raises(moeshmem.ArgumentError, "Config.slots is -3"):
        balance.plan(balance.Config(experts=4, slots=-3), 2)
    with raises(moeshmem.ArgumentError, "masked has PE 4"):
        balance.plan(config, 4, masked=[4])
