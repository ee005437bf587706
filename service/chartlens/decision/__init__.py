"""From trajectories to answers. Pure numpy: no model, no note text, no store."""
