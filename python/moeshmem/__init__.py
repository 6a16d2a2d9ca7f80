"""Expert dispatch and combine for PyTorch, on one-sided puts. docs/serving.md is the manual."""

from ._library import get_include as get_include
from .batch import Batch as Batch
from .batch import Routing as Routing
from .collective import Communicator as Communicator
from .config import Config as Config
from .errors import *  # noqa: F403
from .exchange import Exchange as Exchange
from .exchange import Overlap as Overlap
from .pe import PE as PE
from .pe import Counters as Counters

# Without this list, help() would leave out all that comes from the modules above.
__all__ = [name for name in dir() if name[0].isupper() or name == "get_include"]
