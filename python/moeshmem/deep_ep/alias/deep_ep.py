"""Imported as `deep_ep` when this folder is on PYTHONPATH, and replaced by moeshmem.deep_ep."""

from moeshmem.deep_ep import install

install(replace=True)
