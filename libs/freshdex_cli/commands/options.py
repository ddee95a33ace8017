"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[
    Path | None, typer.Option("--config", envvar="FRESHDEX_CONFIG", help="Default: ./freshdex.toml, if it exists.")
]
Folders = Annotated[list[Path] | None, typer.Argument(help="Each is a source named after it.", readable=False)]
Url = Annotated[str, typer.Option("--url", envvar="FRESHDEX_URL", help="The query service.")]
AnySource = Annotated[str | None, typer.Argument(help="Default: every source.")]
Principals = Annotated[
    list[str] | None, typer.Option("--as", metavar="PRINCIPAL", help="Act for this principal. May be repeated.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")]
