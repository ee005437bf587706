"""Everything that needs a model: the engine, the screening loop and its Celery wrapper."""
