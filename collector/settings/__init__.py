"""Settings: a YAML file, overridden by SPANJUDGE_ variables."""

from collector.settings.loading import load_settings
from collector.settings.model import Settings

__all__ = ["Settings", "load_settings"]
