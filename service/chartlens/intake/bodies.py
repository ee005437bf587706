"""The text of a note's body, whatever it is wrapped in."""


def from_string(text: str) -> str:
    return text
