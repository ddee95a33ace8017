"""The configuration that a command line amounts to."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import orjson

from freshdex import trust
from freshdex.config import Config, read_config_file, validate_config
from freshdex.errors import ConfigError
from freshdex.sources import SourceSettings
from freshdex.sources.folder import FolderSettings
from freshdex.sources.folder.names import to_id

DEFAULT_FILE = Path("freshdex.toml")


def config_file(named: Path | None) -> Path | None:
    return named or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)


def load_config(file: Path | None, folders: Sequence[Path] = (), data_dir: Path | None = None) -> Config:
    file = config_file(file)
    config = validate_config(read_config_file(file), file) if file else Config()
    sources = dict(config.sources)
    for folder in folders:
        _add_folder(sources, FolderSettings(path=folder))
    if data_dir:
        sources = {name: _without(source, data_dir) for name, source in sources.items()}
    return _in_force(validate_config(vars(config) | {"sources": sources}, file))


def require_sources(config: Config) -> None:
    if not config.sources:
        raise ConfigError(
            "there is nothing to index: name a folder, as in `freshdex up ./docs`, or run `freshdex init`"
        )


def inherited_config() -> Config:
    """What `freshdex up` started with. A restarted service must not read a file that has changed since."""
    return _in_force(validate_config(orjson.loads(sys.stdin.buffer.readline())))


def refuse_undecodable(path: Path) -> None:
    if to_id(str(path)) != str(path):
        raise ConfigError(f"the path {to_id(str(path))} is not valid UTF-8: rename it, or link to it")


def _in_force(config: Config) -> Config:
    trust.use(config.ca_file)
    return config


def _add_folder(sources: dict[str, SourceSettings], folder: FolderSettings) -> None:
    refuse_undecodable(folder.path)
    if any(isinstance(known, FolderSettings) and known.path == folder.path for known in sources.values()):
        return
    name = folder.path.name or "root"
    if name in sources:
        raise ConfigError(f"two sources would be named {name!r}: give {folder.path} another name in freshdex.toml")
    sources[name] = folder


def _without(source: SourceSettings, data_dir: Path) -> SourceSettings:
    if not isinstance(source, FolderSettings):
        return source
    root, data = Path(os.path.realpath(source.path)), Path(os.path.realpath(data_dir))
    if data == root:
        raise ConfigError(f"{data_dir} cannot be both a source and the data directory: choose another --data-dir")
    if not data.is_relative_to(root):
        return source
    pattern = re.sub(r"([][*?\\ ])", r"\\\1", data.relative_to(root).as_posix())
    return source.model_copy(update={"exclude": (*source.exclude, f"/{pattern}/")})
