"""Batches that are made ahead of their steps, so that a GPU does not wait for one core."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import cv2
import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch.utils import data

from vla.pool import all_cores

Made = TypeVar("Made")

_MOST_HELPERS = 14


class Feed(Generic[Made]):
    """The source of each step's batch, on the device.

    `order` says what a step wants, and `maker` makes it. `helpers` processes make the coming ones, which are
    the same without them.
    """

    def __init__(
        self,
        order: Callable[[int], Any],
        maker: data.Dataset[Made],
        steps: int,
        device: torch.device,
        helpers: int = 0,
    ) -> None:
        self._order, self._maker, self._steps = order, maker, steps
        self._device, self._helpers = device, helpers
        self._coming: Iterator[Made] = iter(())
        self._next = -1
        _without_threads()

    def draw(self, step: int) -> Made:
        if step != self._next:
            loader = data.DataLoader(
                self._maker,
                batch_size=None,
                sampler=map(self._order, range(step, self._steps)),
                num_workers=self._helpers,
                worker_init_fn=_without_threads,
                pin_memory=self._device.type == "cuda",
            )
            self._coming = iter(loader)
        self._next, batch = step + 1, next(self._coming)
        return send_to_device(batch, self._device, non_blocking=True)

    def close(self) -> None:
        self._coming, self._next = iter(()), -1


def _without_threads(_helper: int = 0) -> None:
    """The frames are small, and OpenCV's idle threads spin on the other cores."""
    cv2.setNumThreads(0)


def helpers_for(accelerator: Accelerator) -> int:
    """The cores that a GPU leaves idle."""
    spare = min(all_cores() // accelerator.num_processes - 1, _MOST_HELPERS)
    return max(spare, 0) if accelerator.device.type == "cuda" else 0
