"""Commands that show the state of the index, and how it came about."""

from datetime import datetime
from typing import Annotated

import typer

from freshdex.client.address import route
from freshdex.client.errors import NotFoundError
from freshdex_cli.client import DEFAULT_URL, Client
from freshdex_cli.commands.options import AnySource, AsJson, Principals, Url
from freshdex_cli.moments import parse_moment
from freshdex_cli.render import documents, reports
from freshdex_cli.render.status import status as render_status
from freshdex_cli.terminal import show, to_json

app = typer.Typer()


@app.command()
def status(
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Keep showing it. In a pipe, print each change.")
    ] = False,
    interval: Annotated[float, typer.Option(min=0.1, max=86400, help="The seconds between looks of --watch.")] = 2,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Show alerts, and the health of each source."""
    if watch:
        from freshdex_cli.watch import watch_status

        watch_status(Client(url, timeout=30), interval, as_json=as_json)
    else:
        answer = Client(url).call("GET", "/v1/status")
        show(to_json(answer) if as_json else render_status(answer))


@app.command()
def explain(
    source: str,
    doc_id: Annotated[str, typer.Argument(metavar="ID")],
    principal: Principals = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Show a document's state, its readers and its history."""
    answer = Client(url).call("GET", route("explain", source, id=doc_id, principal=principal))
    show(to_json(answer) if as_json else documents.explanation(answer))


@app.command()
def failures(source: AnySource = None, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """List failed and retried documents, with their reasons."""
    client = Client(url)
    found = {name: list(client.failures(name)) for name in client.sources(source)}
    show(to_json(found) if as_json else reports.failures(found))


@app.command()
def history(
    source: AnySource = None,
    since: Annotated[
        datetime | None,
        typer.Option(parser=parse_moment, metavar="TIME", help="From this time, date (UTC) or duration ago, as in 7d."),
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(parser=parse_moment, metavar="TIME", help="Before this, written the same way.")
    ] = None,
    kind: Annotated[
        list[str] | None, typer.Option(help="Only these kinds, as in sweep,deleted,revoked. May be repeated.")
    ] = None,
    url: Url = DEFAULT_URL,
    _as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Export the history as JSON Lines, oldest first."""
    if since and until and since >= until:
        raise typer.BadParameter("must be before --until", param_hint="--since")
    client, is_empty = Client(url), True
    kinds = [one.strip() for given in kind or () for one in given.split(",")]
    for events in client.history(source, kinds, since, until):
        show("\n".join(to_json(event, indent=False) for event in events))
        is_empty = False
    # A source that has left the configuration keeps its history. A mistyped one must not pass for a quiet one.
    if is_empty and source and source not in (known := client.sources(None)):
        from freshdex.settings import unknown

        raise NotFoundError(unknown("source", source, known))
