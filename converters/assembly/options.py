"""What a user can set about conversion."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Options:
    # Looked for before the usual attributes.
    conversation_id_attributes: tuple[str, ...] = ()
    # Span and resource attributes to copy to each turn.
    keep_attributes: tuple[str, ...] = ()
