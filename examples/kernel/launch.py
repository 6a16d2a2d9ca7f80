"""Launches src/relay.cpp on PyTorch's tensors and stream, with one PE in each process.

    include=$(python -c 'import moeshmem; print(moeshmem.get_include())')
    nvcc -std=c++17 -arch=sm_90 -shared -Xcompiler -fPIC -I$include library.cu -o relay.so
    torchrun --nproc-per-node 2 launch.py ./relay.so

On AMD, build with `hipcc -std=c++17 --offload-arch=gfx942 -shared -fPIC`.
"""

import ctypes
import sys

import torch
import torch.distributed as dist

import moeshmem
from moeshmem import shmem

WORDS = 8 * 32768  # kChunks * kChunkWords


def main() -> None:
    launch = ctypes.CDLL(sys.argv[1]).launch_relay
    launch.argtypes = [ctypes.c_char_p, ctypes.c_size_t, *[ctypes.c_void_p] * 4]
    dist.init_process_group("gloo")
    torch.cuda.set_device(dist.get_rank() % torch.cuda.device_count())
    with moeshmem.PE(heap_bytes=16 << 20) as pe:
        made = torch.empty(WORDS, dtype=torch.int32, device=pe.device)
        inbox = shmem.empty(pe, (WORDS,), torch.int32).fill_(-1)
        count = shmem.empty(pe, (), torch.int64).zero_()
        # No PE may put until every one has set its own.
        shmem.quiet(pe)
        pe.barrier()

        context, stream = shmem.kernel_context(pe), torch.cuda.current_stream().cuda_stream
        addresses = (tensor.data_ptr() for tensor in (made, inbox, count))
        if status := launch(context, len(context), *addresses, stream):
            raise RuntimeError(f"the launch failed with status {status}")
        shmem.quiet(pe)

        previous, words = (pe.rank - 1) % pe.size, torch.arange(WORDS)
        if not torch.equal(inbox.cpu(), (words * words + previous).int()):
            raise RuntimeError("a word is wrong")
        print(f"PE {pe.rank} has the chunks of PE {previous}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
