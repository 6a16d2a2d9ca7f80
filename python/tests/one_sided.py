"""Triton kernels that make one-sided calls, for the tests to run and to compile."""

import triton
import triton.language as tl

import moeshmem.triton as mt

POISON = tl.constexpr(-1)
TAIL = tl.constexpr(512)


@triton.jit(do_not_specialize=["count", "stride", "step", "peer"])
def transfer(ctx, dst, src, count, stride, words, step, peer, tails, oks, CALL: tl.constexpr):
    """Each program moves its own row. As soon as the call's contract allows, it spoils the end of
    a put's source, and copies the end of what has come."""
    row = tl.program_id(0)
    # The rows start at odd addresses, in which source and destination differ.
    dst, src, word = dst + row * stride + row, src + row * stride + row // 2, words + row
    if CALL == "put":
        ok = mt.put(ctx, dst, src, count, peer)
    elif CALL == "put_nbi":
        ok = mt.put_nbi(ctx, dst, src, count, peer)
        ok &= mt.signal(ctx, word, 1, "add", peer)
    elif CALL == "put_signal":
        ok = mt.put_signal(ctx, dst, src, count, word, 1, "add", peer)
    elif CALL == "put_signal_nbi":
        ok = mt.put_signal_nbi(ctx, dst, src, count, word, step, "set", peer)
    elif CALL == "get":
        ok = mt.get(ctx, dst, src, count, peer)
    else:
        ok = mt.get_nbi(ctx, dst, src, count, peer)
        ok &= mt.fence(ctx)

    tail = count - TAIL + tl.arange(0, TAIL)
    if ok:
        if CALL == "put" or CALL == "put_signal":
            tl.store(src + tail, POISON, mask=tail >= 0)
        if CALL == "put":
            ok &= mt.signal(ctx, word, step, "set", peer)
        if CALL != "get" and CALL != "get_nbi":
            ok &= mt.wait_until(ctx, word, "==", step)
        tl.store(tails + row * TAIL + tl.arange(0, TAIL), tl.load(dst + tail, tail >= 0, POISON))
        if CALL == "put_nbi" or CALL == "put_signal_nbi":
            ok &= mt.quiet(ctx)
            tl.store(src + tail, POISON, mask=tail >= 0)
    tl.store(oks + row, ok)


@triton.jit(do_not_specialize=["peer"])
def scatter(ctx, table, values, owners, near, word, peer, SIZE: tl.constexpr):
    """Stores each value in this PE's row of its owner's table, if that is near, and signals."""
    me, columns = mt.my_pe(ctx), tl.arange(0, SIZE)
    owner = tl.load(owners + columns)
    reached = mt.is_near(ctx, owner)
    tl.store(near + columns, reached)
    theirs = mt.ptr(ctx, table, tl.where(reached, owner, me))
    tl.store(theirs + me * SIZE + columns, tl.load(values + columns), mask=reached)
    if mt.signal(ctx, word, mt.n_pes(ctx), "add", peer):
        mt.wait_until(ctx, word, ">=", mt.n_pes(ctx))


@triton.jit(do_not_specialize=["peer"])
def store_on(ctx, word, peer):
    tl.store(mt.ptr(ctx, word, peer), 5)


@triton.jit
def wait(ctx, word, value, seen, oks, COMPARISON: tl.constexpr):
    """Every thread stores what it was told, so that all must agree."""
    threads = tl.arange(0, 256)
    tl.store(seen + threads, mt.signal_fetch(ctx, word))
    tl.store(oks + threads, mt.wait_until(ctx, word, COMPARISON, tl.load(value)))


@triton.jit
def multiply(ctx, left, right, product, made, inbox, word, steps, SIDE: tl.constexpr):
    """Sends a product to the next PE, from a kernel that uses TMA and the matrix unit."""
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for k in range(0, 4 * 64, 64):
        total = tl.dot(left.load([0, k]), right.load([k, 0]), total)
    product.store([0, 0], total.to(tl.float16))
    following, step = (mt.my_pe(ctx) + 1) % mt.n_pes(ctx), tl.load(steps)
    if mt.put_signal(ctx, inbox, made, SIDE * SIDE, word, step, "set", following):
        mt.wait_until(ctx, word, "==", step)
