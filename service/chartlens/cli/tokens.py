"""Tokens, managed on a host that has the database and the keys."""

import sys
from typing import Annotated
from uuid import UUID

import typer

from .output import say, write_lines
from .service import open_service

app = typer.Typer(name="tokens", help="Who may use the service.", no_args_is_help=True)


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Tokens of one name see the same batches.")],
    roles: Annotated[
        list[str],
        typer.Option(
            "--role", help="submitter, analyst, reader, auditor, admin or monitor; repeatable."
        ),
    ],
    cohorts: Annotated[
        list[str] | None, typer.Option("--cohort", help="An analyst's; * for all data. Repeatable.")
    ] = None,
    days: float = 90,
) -> None:
    """Print a new token. It is shown only once."""
    from chartlens.access import TokenRequest, create_token
    from chartlens.jobs.embedded import local_actor
    from chartlens.messages import validated

    fields = {"name": name, "roles": roles, "cohorts": cohorts or [], "days": days}
    request = validated(TokenRequest, fields)
    made = create_token(open_service()[1], local_actor().name, request)
    say(f"Token {made['id']} expires on {made['expires_at']:%Y-%m-%d}.")
    print(made["token"])


@app.command("list")
def list_all() -> None:
    """Every token's id, name, roles and dates."""
    from chartlens.access import list_tokens

    write_lines(sys.stdout, list_tokens(open_service()[1]))


@app.command()
def revoke(token_id: UUID) -> None:
    """Refuse this token from now on."""
    from chartlens.access import revoke_token
    from chartlens.jobs.embedded import local_actor

    revoke_token(open_service()[1], local_actor().name, token_id)
