"""Measuring a policy and a model against labelled notes."""
