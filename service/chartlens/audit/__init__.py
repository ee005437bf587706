"""The audit log: records, the Merkle tree over them, verification and search."""
