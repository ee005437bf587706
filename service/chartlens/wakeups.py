"""Redis carries only empty wake-up messages, so it can be flushed or lost at any time."""

from functools import cached_property

import redis
import structlog
from celery import Celery
from kombu.exceptions import OperationalError

from .settings import Settings

QUEUE = "chartlens"
TASK = "chartlens.drain"
TIMEOUTS = {"socket_timeout": 5, "socket_connect_timeout": 2}  # redis-py would wait for ever
log = structlog.get_logger()


def celery_app(settings: Settings) -> Celery:
    app = Celery("chartlens", broker=settings.redis_url.get_secret_value())
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        broker_transport_options=TIMEOUTS,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        worker_pool_start_method="spawn",  # CUDA does not survive a fork
        worker_concurrency=1,
        worker_disable_prefetch=True,  # a busy worker leaves a wake-up for an idle one
        worker_enable_remote_control=False,
    )
    return app


class Waker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._redis = redis.from_url(settings.redis_url.get_secret_value(), **TIMEOUTS)

    @cached_property
    def _celery(self) -> Celery:
        return celery_app(self._settings)

    def answers(self) -> bool:
        try:
            return bool(self._redis.ping())
        except redis.RedisError:
            return False

    def wake(self) -> None:
        """Leave one wake-up waiting. A failure loses nothing: the next tick tries again."""
        try:
            if not self._redis.llen(QUEUE):
                self._celery.send_task(TASK)
        except (redis.RedisError, OperationalError):
            log.warning("Redis cannot be reached", action="wake")
