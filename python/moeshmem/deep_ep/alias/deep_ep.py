"""Imported as `deep_ep` when this folder is on PYTHONPATH, and replaced by moeshmem.deep_ep."""

import os

from moeshmem.deep_ep import install

install(replace=os.environ.get("MOESHMEM_REPLACE_DEEP_EP") == "1")
