"""A model in another program's format. What the format can't hold exactly is refused."""

from typing import NamedTuple


class Export(NamedTuple):
    """The file's bytes, and what its user needs to know."""

    content: bytes
    notes: list[str]


class ExportError(ValueError):
    """The format can't hold this model. The message is the reason, in which "it" is the format."""
