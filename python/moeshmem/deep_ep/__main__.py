"""Prints the folder that, on PYTHONPATH, makes this package `deep_ep` in every process."""

from ._install import ALIAS_FOLDER

print(ALIAS_FOLDER)
