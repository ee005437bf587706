"""Keys, envelopes in transit, and encryption at rest."""
