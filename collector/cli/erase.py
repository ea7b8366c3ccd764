"""`spanjudge erase`."""

from typing import Annotated

import typer

from collector.cli.options import Config
from collector.errors import UserError


def erase(
    conversation_id: Annotated[
        str, typer.Argument(help="The conversation's id, or the trace id of a turn without one.")
    ],
    config: Config = None,
    service: Annotated[str | None, typer.Option(help="Only this service's conversation of that id.")] = None,
) -> None:
    """Delete one conversation from the store for good, with its results, prompts and marks."""
    from collector.settings import load_settings
    from collector.store.erasure import erase_conversation
    from collector.store.opening import open_store

    store = open_store(load_settings(config).store.get_secret_value())
    erased = store.write(lambda connection: erase_conversation(connection, conversation_id, service))
    # Also when nothing was found: an earlier run may have been stopped between the two steps.
    store.compact()
    store.close()
    if not erased:
        raise UserError("the store has no such conversation")
    print(f"Erased {erased} turn{'s' * (erased != 1)}.")
