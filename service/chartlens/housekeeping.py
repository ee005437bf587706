"""The scheduler's work for the embedded store, whose commands do it as they end."""

from datetime import timedelta

from .audit.sealer import seal
from .jobs.batches import expire_batches
from .jobs.notices import send_notices
from .jobs.status import conclude_batches
from .lifecycle.retention import apply_retention
from .settings import Settings
from .store.database import Store


def tidy(store: Store, settings: Settings) -> None:
    expire_batches(store, timedelta(days=settings.text_days), "accepted")  # a killed run left them
    conclude_batches(store)
    apply_retention(store, settings)
    seal(store)
    send_notices(store, settings)
