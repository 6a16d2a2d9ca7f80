"""Lets PEs generate for different numbers of steps.

Before each MoE layer every PE names the one that it needs, or none if it has finished, and the
lowest goes next. A PE that did not name that layer runs its experts for the others, with no tokens.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ._compiler import collective_operator
from ._registry import exchange_named
from .errors import BrokenError, MismatchError
from .pe import PE

_FINISHED = (1 << 32) - 1


class Schedule:
    """A PE's layers. All its models share one, as a draft model runs within another's generate."""

    def __init__(self) -> None:
        self.active = False
        self._layers: list[weakref.WeakMethod[Any]] = []

    def add(self, serve: Callable[[], None]) -> int:
        """Numbers a layer. `serve` is its method that runs it with no tokens."""
        self._layers.append(weakref.WeakMethod(serve))
        return len(self._layers) - 1

    def serve_until(self, pe: PE, number: int) -> None:
        while True:
            # If the barrier raises it has had this PE's turn, which must not be taken again.
            self.active = False
            lowest = _FINISHED - pe._max(_FINISHED - number)
            self.active = True
            if lowest == number:
                return
            if lowest >= len(self._layers) or (serve := self._layers[lowest]()) is None:
                # The others are in that layer's dispatch, which this PE cannot even refuse.
                pe.abort(f"it does not have MoE layer {lowest}")
                raise MismatchError(
                    f"another PE runs MoE layer {lowest}, which PE {pe.rank} does not have:"
                    " parallelize the same models on each, and keep them"
                )
            with torch.no_grad():
                serve()


_schedules: weakref.WeakKeyDictionary[PE, Schedule] = weakref.WeakKeyDictionary()


def schedule_of(pe: PE) -> Schedule:
    return _schedules.setdefault(pe, Schedule())


@collective_operator
def serve_until(name: str, number: torch.Tensor) -> None:
    """An operator, so that a compiled model keeps it. `name` is that of the layer's exchange."""
    pe = exchange_named(name).pe
    schedule_of(pe).serve_until(pe, int(number))


serve_until.register_fake(lambda name, number: None)


def scheduled(generate: Callable[..., Any], pe: PE) -> Callable[..., Any]:
    """Wraps a model's `generate`, so that it returns once every PE has finished."""
    schedule = schedule_of(pe)

    @functools.wraps(generate)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if schedule.active:
            return generate(*arguments, **keywords)
        schedule.active = True
        try:
            output = generate(*arguments, **keywords)
            schedule.serve_until(pe, _FINISHED)
        except Exception as error:
            if schedule.active and not isinstance(error, BrokenError):
                pe._refuse()
            raise
        finally:
            schedule.active = False
        return output

    return call
