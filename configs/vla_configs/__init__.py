"""YAML presets, and the strict reader that every configuration file goes through."""

from vla_configs._reader import (
    Config,
    is_preset,
    lineage,
    load,
    locate,
    path_to,
    presets,
    read_text,
    suggest,
    validate,
)

__all__ = [
    "Config",
    "is_preset",
    "lineage",
    "load",
    "locate",
    "path_to",
    "presets",
    "read_text",
    "suggest",
    "validate",
]
