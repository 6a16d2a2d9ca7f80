import torch
import torch.distributed as dist
import triton
import triton.language as tl

import moeshmem
import moeshmem.triton as mt
from moeshmem import shmem

CHUNKS = tl.constexpr(4)
WORDS = tl.constexpr(32768)  # A chunk has 128 KiB, so it becomes packets.


@triton.jit
def send(ctx: tl.tensor, made: tl.tensor, inbox: tl.tensor, arrived: tl.tensor) -> None:
    me, first = mt.my_pe(ctx), tl.program_id(0) * WORDS
    for start in range(0, WORDS, 2048):
        words = first + start + tl.arange(0, 2048)
        tl.store(made + words, 2 * words + me)
    following = (me + 1) % mt.n_pes(ctx)
    mt.put_signal_nbi(ctx, inbox + first, made + first, WORDS, arrived, 1, "add", following)


@triton.jit
def receive(ctx: tl.tensor, arrived: tl.tensor) -> None:
    if mt.wait_until(ctx, arrived, ">=", CHUNKS):
        mt.quiet(ctx)  # Later kernels may now overwrite `made`.


dist.init_process_group("gloo")
if torch.cuda.is_available():
    torch.cuda.set_device(dist.get_rank() % torch.cuda.device_count())
with moeshmem.PE(heap_bytes=1 << 20) as pe:
    made = torch.empty(CHUNKS.value * WORDS.value, dtype=torch.int32, device=pe.device)
    inbox = shmem.empty(pe, made.shape, torch.int32).fill_(-1)
    arrived = shmem.empty(pe, (), torch.int64).zero_()
    shmem.quiet(pe)
    pe.barrier()  # No PE may put until every one has set its own memory.

    ctx, libs = mt.context(pe), mt.extern_libs()
    send[(CHUNKS.value,)](ctx, made, inbox, arrived, extern_libs=libs)
    receive[(1,)](ctx, arrived, extern_libs=libs)
    shmem.quiet(pe)  # This raises if a kernel gave up.

    senders = set((inbox.cpu() - 2 * torch.arange(len(inbox))).tolist())
    print(f"PE {pe.rank} has the words of {senders}\n", end="")
dist.destroy_process_group()
