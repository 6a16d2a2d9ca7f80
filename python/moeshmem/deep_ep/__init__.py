"""DeepEP's interfaces on moeshmem. docs/deepep.md lists the differences."""

import torch

from ._elastic import EPHandle
from ._install import install
from .buffer import Buffer
from .config import Config
from .elastic import ElasticBuffer, EPBuffer, get_logical_domain_size, get_physical_domain_size
from .utils import EventHandle, EventOverlap

topk_idx_t = torch.int64

__all__ = [
    "Buffer",
    "Config",
    "EPBuffer",
    "EPHandle",
    "ElasticBuffer",
    "EventHandle",
    "EventOverlap",
    "get_logical_domain_size",
    "get_physical_domain_size",
    "install",
    "topk_idx_t",
]
