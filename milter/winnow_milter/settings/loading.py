"""Reads the YAML settings file."""

from pathlib import Path

import msgspec
import yaml

from winnow_core.errors import InputError
from winnow_milter.settings import Settings


def load(path: Path) -> Settings:
    try:
        return msgspec.convert(
            yaml.safe_load(path.read_bytes()) or {}, Settings, dec_hook=lambda kind, value: kind(value)
        )
    except (OSError, yaml.YAMLError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from error
