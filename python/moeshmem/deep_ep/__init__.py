"""DeepEP v1's interface on moeshmem. docs/deepep.md lists the differences."""

import torch

from ._install import install
from .buffer import Buffer
from .config import Config
from .utils import EventHandle, EventOverlap

topk_idx_t = torch.int64

__all__ = ["Buffer", "Config", "EventHandle", "EventOverlap", "install", "topk_idx_t"]
