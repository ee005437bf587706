"""The web console: pages rendered on the server from the shared operations."""
