"""One rank of three misbehaves at a random call, through each interface, on the CPU.

No call may then give a wrong result without an error, or outlast its deadline, and the job must
recover. A seed draws the whole run, so `--first-seed N --runs 1` plays one again.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import dataclasses
import datetime
import functools
import itertools
import multiprocessing
import os
import random
import signal
import sys
import time
import traceback
from typing import NamedTuple

import torch
import torch.distributed as dist

import moeshmem
from misbehave_interfaces import INTERFACES

RANKS = [0, 1, 2]
MISDEEDS = ["bad argument", "skipped call", "extra call", "stall", "mask and late wake"]
# For runs in which no wait may run out.
LONG_DEADLINE = 10
# How far past its deadline a loaded machine may let a call go.
ALLOWANCE = 5
OVERRUN = "most ms past a deadline"
# Processes share the memory of PyTorch, which has been imported. The library has not been loaded.
FORK = multiprocessing.get_context("fork")


class MissingError(Exception):
    """A call needs what an earlier one was to give."""


@dataclasses.dataclass(eq=False, repr=False)
class Layer:
    """The calls that lead to one output. They keep here what they give each other."""

    number: int
    seed: int
    tag: int
    failed: bool = False

    def __repr__(self):
        return f"{self.number} (tag {self.tag})"

    def __getattr__(self, name):
        raise MissingError(name)


class Script:
    """The ranks play `before`, in which the culprit misbehaves, and recover, and play `after`."""

    def __init__(self, interface, seed):
        draw, self.interface = random.Random(seed), INTERFACES[interface]
        self.misdeed = MISDEEDS[seed % len(MISDEEDS)]
        tagged = self.misdeed in ("skipped call", "extra call") or draw.random() < 0.5

        def program(count):
            layers = [Layer(n, draw.getrandbits(32), n * tagged) for n in range(1, count + 1)]
            # Calls pair wrongly most easily where they are alike, as a model's layers are.
            kinds = draw.choice([self.interface.layers, [draw.choice(self.interface.layers)]])
            return [(name, layer) for layer in layers for name in draw.choice(kinds).split()]

        self.before, self.after = program(5), program(2)
        self.culprit, self.at = draw.choice(RANKS), draw.randrange(len(self.before))
        self.mistake = None
        while self.misdeed == "bad argument" and not self.mistake:
            self.at, mistake = (
                draw.randrange(len(self.before)),
                draw.choice(self.interface.mistakes),
            )
            self.mistake = mistake if self.before[self.at][0] in mistake.calls.split() else None
        self.extra = draw.choice([self.before[max(self.at - 1, 0)], draw.choice(self.before)])
        # A rank is stopped before its call, or while it waits there, or while all are at work.
        self.stopped = draw.choice(["before", "waiting", "working"])
        self.stopped_after = draw.uniform(0, 0.002)
        self.stalled_deadlines = draw.uniform(0.5, 1.5)
        self.wake_at = draw.randrange(len(self.after))
        self.costs_one_layer = bool(self.mistake) and not self.mistake.guessed

    def __str__(self):
        return "\n".join(f"  {name}: {value}" for name, value in vars(self).items())


class Outcome(NamedTuple):
    rank: int
    call: str
    layer: int
    verdict: str
    """right, wrong, failed, or late if a wait ran out."""
    seconds: float
    text: str


class Rank:
    """Does what the director asks, and tells it the outcomes."""

    def __init__(self, rank, pipe):
        self.rank, self.pipe, self.outcomes = rank, pipe, []
        self.mistake, self.announces, self.seconds = None, False, 0.0
        self.store = dist.TCPStore("127.0.0.1", pipe.recv())
        while True:
            order, *arguments = pipe.recv()
            getattr(self, order)(*arguments)
            pipe.send(self.outcomes)
            self.outcomes = []

    def attempt(self, name, number, call):
        verdict, text, self.seconds, start = "right", "", None, time.monotonic()
        try:
            call()
        except MissingError:
            return True
        except (moeshmem.BrokenError, moeshmem.AbortedError, moeshmem.StartError) as error:
            verdict, text = "late", repr(error)
        except moeshmem.Error as error:
            verdict, text = "failed", repr(error)
        except Exception:
            verdict, text = "wrong", traceback.format_exc()
        seconds = time.monotonic() - start if self.seconds is None else self.seconds
        self.outcomes.append(Outcome(self.rank, name, number, verdict, seconds, text))
        return verdict == "right"

    def make(self, function, **arguments):
        mistake, self.mistake = self.mistake, None
        if mistake:
            _, name, value, *_ = mistake
            arguments[name] = value(arguments[name]) if callable(value) else value
        if self.announces:
            self.announces = False
            self.pipe.send([])
        start = time.monotonic()
        try:
            return function(**arguments)
        finally:
            self.seconds = time.monotonic() - start

    def open(self, interface, seed, key, deadline):
        self.script = Script(interface, seed)
        os.environ["MOESHMEM_TIMEOUT"] = f"{deadline}s"
        store = dist.PrefixStore(key, self.store)
        self.job = self.script.interface(self.make, store, self.rank, len(RANKS), deadline)
        self.attempt("open", 0, self.job.open)

    def recover(self, live):
        self.attempt("recover", 0, lambda: self.job.recover(live))

    def close(self):
        self.attempt("close", 0, self.job.close)

    def call(self, name, layer):
        if not layer.failed:
            method = getattr(self.job, name)
            layer.failed = not self.attempt(name, layer.number, lambda: method(layer))

    def play(self, part, first=0, end=None, announces=False):
        script, self.announces = self.script, announces
        for index, (name, layer) in list(enumerate(getattr(script, part)))[first:end]:
            guilty = (part, index, self.rank) == ("before", script.at, script.culprit)
            if guilty and script.misdeed == "skipped call":
                continue
            if guilty and script.misdeed == "extra call":
                self.call(*script.extra)
            if guilty and script.mistake:
                self.mistake = script.mistake
                self.call(name, layer)
                if not (layer.failed and script.mistake.retried):
                    continue
                layer.failed = False
            self.call(name, layer)
        if self.announces:
            self.pipe.send([])
        self.mistake = None


class Director:
    """Starts the ranks once, and takes them through each run."""

    def __init__(self, stack):
        self.pipes, self.processes, self.jobs = [], [], 0
        for rank in RANKS:
            ours, theirs = multiprocessing.Pipe()
            process = FORK.Process(target=Rank, args=(rank, theirs))
            process.start()
            theirs.close()
            stack.callback(process.kill)
            self.pipes.append(ours)
            self.processes.append(process)
        timeout = datetime.timedelta(minutes=1)
        self.store = dist.TCPStore("127.0.0.1", 0, None, True, timeout, wait_for_workers=False)
        for pipe in self.pipes:
            pipe.send(self.store.port)

    def tell(self, ranks, *order):
        for rank in ranks:
            self.pipes[rank].send(order)

    def hear(self, ranks):
        outcomes = []
        for rank in ranks:
            if not self.pipes[rank].poll(10 * LONG_DEADLINE):
                raise TimeoutError(f"rank {rank} is still in a call")
            outcomes += self.pipes[rank].recv()
        self.history += outcomes
        return outcomes

    def ask(self, ranks, *order):
        self.tell(ranks, *order)
        return self.hear(ranks)

    def stop_the_culprit(self, script, others):
        """Leaves every rank playing the rest of `before`."""
        culprit, rest = [script.culprit], ("play", "before", script.at)
        self.ask(RANKS, "play", "before", 0, script.at)
        if script.stopped != "before":
            self.tell(others if script.stopped == "working" else [], *rest)
            self.ask(culprit, *rest, None, True)
            time.sleep(script.stopped_after)
        os.kill(self.processes[script.culprit].pid, signal.SIGSTOP)
        self.tell({"before": RANKS, "waiting": others, "working": []}[script.stopped], *rest)

    def play(self, interface, seed, script, deadline):
        """Returns the outcomes of the calls that had to work."""
        self.history, self.jobs = [], self.jobs + 1
        needed = self.ask(RANKS, "open", interface, seed, str(self.jobs), deadline)
        if any(outcome.verdict != "right" for outcome in needed):
            return needed
        live, others = RANKS, [rank for rank in RANKS if rank != script.culprit]
        wake = (self.processes[script.culprit].pid, signal.SIGCONT)
        if script.misdeed == "stall":
            self.stop_the_culprit(script, others)
            time.sleep(script.stalled_deadlines * deadline)
            os.kill(*wake)
        elif script.misdeed == "mask and late wake":
            self.stop_the_culprit(script, live := others)
        else:
            self.tell(RANKS, "play", "before")
        outcomes, spoiled = self.hear(live), script.before[script.at][1].number
        if script.costs_one_layer:
            needed += [outcome for outcome in outcomes if outcome.layer != spoiled]
        if live == RANKS and not script.interface.masks:
            return needed  # all that they can do is start again, as the next run does
        needed += self.ask(live, "recover", live)
        recovered = all(outcome.verdict == "right" for outcome in needed)
        if recovered:
            needed += self.ask(live, "play", "after", 0, script.wake_at)
        os.kill(*wake)
        if recovered:
            needed += self.ask(live, "play", "after", script.wake_at)
        self.hear(set(RANKS).difference(live))
        return needed

    def run(self, interface, seed, deadline, totals):
        """Returns the outcomes that break a promise."""
        script = Script(interface, seed)
        deadline = LONG_DEADLINE if script.costs_one_layer else deadline
        while True:
            needed = self.play(interface, seed, script, deadline)
            self.ask(RANKS, "close")
            stopped = script.culprit if script.misdeed in MISDEEDS[3:] else None
            timed = [outcome for outcome in self.history if outcome.rank != stopped]
            faults = [outcome for outcome in self.history if outcome.verdict == "wrong"]
            # Opening, recovering and closing have no layer, and are each several calls.
            limit = deadline + ALLOWANCE
            faults += [o for o in timed if o.seconds > (limit if o.layer else 4 * limit)]
            failed = [outcome for outcome in needed if outcome.verdict != "right"]
            # A loaded machine can make a wait run out while a job starts or recovers.
            if faults or deadline >= LONG_DEADLINE or all(o.verdict != "late" for o in failed):
                break
            deadline *= 4
            totals["repeated"] += 1
        totals.update([script.misdeed], **collections.Counter(o.verdict for o in self.history))
        overrun = max((o.seconds - deadline for o in timed if o.layer), default=0)
        totals[OVERRUN] = max(totals[OVERRUN], round(1000 * overrun))
        return faults + failed


def direct(interfaces, deadline, seeds):
    """Returns each interface's totals, and prints the runs that fail."""
    totals = {interface: collections.Counter() for interface in interfaces}
    with contextlib.ExitStack() as stack:
        director = Director(stack)
        for seed, interface in itertools.product(seeds, interfaces):
            faults = ["the run did not end"]
            try:
                faults = director.run(interface, seed, deadline, totals[interface])
            finally:
                if faults:
                    totals[interface]["FAILED"] += 1
                    lines = [f"FAILED: {interface}, seed {seed}: {faults[0]}"]
                    lines += [Script(interface, seed), *director.history]
                    print("\n  ".join(map(str, lines)), flush=True)
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interface", choices=INTERFACES, action="append")
    parser.add_argument("--runs", type=int, default=20, help="for each interface")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=4, help="at once, as runs mostly wait")
    parser.add_argument("--deadline", type=float, default=0.25, help="of each wait, in seconds")
    options = parser.parse_args()
    os.environ.update(
        MOESHMEM_HEAP_SIZE="8MiB", MOESHMEM_SCRATCH_SIZE="1MiB", MOESHMEM_FLAT_SIZE="1536"
    )
    torch.set_num_threads(1)
    interfaces = options.interface or list(INTERFACES)
    seeds = range(options.first_seed, options.first_seed + options.runs)
    shares = [seeds[job :: options.jobs] for job in range(min(options.jobs, options.runs))]
    with concurrent.futures.ProcessPoolExecutor(len(shares), FORK) as pool:
        parts = list(pool.map(functools.partial(direct, interfaces, options.deadline), shares))
    for interface in interfaces:
        totals = sum((part[interface] for part in parts), collections.Counter())
        totals[OVERRUN] = max(part[interface][OVERRUN] for part in parts)
        print(f"{interface}: {dict(sorted(totals.items()))}")
    sys.exit(any(totals["FAILED"] for part in parts for totals in part.values()))


if __name__ == "__main__":
    main()
