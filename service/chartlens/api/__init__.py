"""The HTTP door. It holds no logic of its own."""
