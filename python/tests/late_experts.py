"""Experts that are still running while their results are combined."""

import contextlib
import threading
import time

import torch

from workload import poison

HALVES = 2
"""A tile's channels are written in this many parts, each of which adds 1 to its counter."""

_PAUSE_CYCLES, _PAUSE_SECONDS = 1 << 20, 0.001


def pause(device, times=1):
    """Delays a GPU's current stream, or else this thread."""
    if device.type == "cuda":
        torch.cuda._sleep(times * _PAUSE_CYCLES)
    else:
        time.sleep(times * _PAUSE_SECONDS)


@contextlib.contextmanager
def late_experts(right, used, tile_rows, results=None, spare=0):
    """Writes `right` over poisoned results, last tile first, and signals those with `used` rows.

    It yields the results, the counters with `spare` more, and on a GPU an event before the first
    write. There all the work is queued at once, as a kernel's first launch waits for running ones.
    """
    results = poison(right) if results is None else results.fill_(torch.nan)
    used = used.view(-1, right.size(-2))[:, ::tile_rows].int()
    done = used.new_zeros(used.numel() + spare)
    tiles = [
        [
            tile
            for group in rows.view(len(used), *rows.shape[-2:])
            for tile in group.split(tile_rows)
        ]
        for rows in (results, right)
    ]

    def run():
        pause(right.device, times=20)
        for number in reversed(range(used.numel())):
            for half in range(HALVES):
                pause(right.device)
                tiles[0][number][:, half::HALVES] = tiles[1][number][:, half::HALVES]
                done[number].add_(used.flatten()[number])

    if right.is_cuda:
        start = torch.cuda.current_stream().record_event()
        run()
        yield results, done, start
        return
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield results, done, None
    finally:
        thread.join()


@contextlib.contextmanager
def second_stream(start):
    """Makes current a stream that waits only for the event. Nothing waits for that stream."""
    stream = start and torch.cuda.Stream()
    if stream:
        stream.wait_event(start)
    with torch.cuda.stream(stream):
        yield stream
