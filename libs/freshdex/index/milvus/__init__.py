"""The only package that talks to Milvus."""

import logging
import os

os.environ["PYTHON_DOTENV_DISABLED"] = "1"  # pymilvus would load any .env above its own folder
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

from freshdex.index.milvus.collection import MAX_CANDIDATES, Index
from freshdex.index.milvus.server import Server

for _name in [name for name in logging.root.manager.loggerDict if name.startswith("pymilvus")]:
    logging.getLogger(_name).disabled = True  # it logs a traceback for each error that it also raises

__all__ = ["MAX_CANDIDATES", "Index", "Server"]
