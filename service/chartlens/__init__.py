"""Chartlens: screens clinical notes with a local language model. Never imports torch."""

__version__ = "0.1.0"
