"""`freshdex.toml`."""

from freshdex.config.load import read_config_file, validate_config
from freshdex.config.model import Config, Key, Servers

__all__ = ["Config", "Key", "Servers", "read_config_file", "validate_config"]
