"""What the engine raises."""


class ModelError(Exception):
    """The model cannot be loaded, or cannot serve this prompt. The message holds no note text."""


class CannotShareError(Exception):
    """The architecture does something that tree attention does not reproduce."""
