"""The life of the data: holds, opt-outs, erasure, expiry, key rotation and restoring."""
