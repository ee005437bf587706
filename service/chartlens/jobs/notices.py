"""The webhook: that a batch or a run has ended, in counts. Signed as Standard Webhooks are."""

import hmac
import json
import ssl
from base64 import b64encode
from datetime import timedelta
from uuid import uuid4

import structlog
from sqlalchemy import delete, select, update

from chartlens.messages import Fields
from chartlens.settings import Settings
from chartlens.store.database import Store, Transaction
from chartlens.store.tables import notices

MAX_TRIES = 15  # with pauses that double from ten seconds, nearly two days
FIRST_PAUSE = timedelta(seconds=10)
log = structlog.get_logger()


def announce(tx: Transaction, event: str, data: Fields) -> None:
    """In the transaction that ends the batch or run, so that none goes unannounced."""
    body = json.dumps({"type": event, "timestamp": tx.now.isoformat(), "data": data}, default=str)
    tx.insert(notices, [{"id": uuid4(), "body": body, "tries": 0, "next_at": tx.now}])


def send_notices(store: Store, settings: Settings) -> None:
    """Each is sent at least once. A receiver tells a repeat by its `webhook-id`."""
    if not (settings.webhook_url and settings.webhook_secret):
        with store.write() as tx:
            tx.execute(delete(notices))
        return
    while True:
        with store.write() as tx:
            due = select(notices).where(notices.c.next_at <= tx.now).order_by(notices.c.next_at)
            if not (notice := tx.execute(due.limit(1).with_for_update(skip_locked=True)).first()):
                return
            failure = _post(settings, str(notice.id), int(tx.now.timestamp()), notice.body)
            this, tries = notices.c.id == notice.id, notice.tries + 1
            if failure and tries < MAX_TRIES:
                later = tx.now + FIRST_PAUSE * 2**notice.tries
                tx.execute(update(notices).where(this).values(tries=tries, next_at=later))
            else:
                tx.execute(delete(notices).where(this))
        if failure:
            log.warning("the webhook failed", action="webhook", cause=failure, tries=tries)
            return


def _post(settings: Settings, notice: str, seconds: int, body: str) -> str | None:
    import httpx  # slow to import, and seldom needed

    signature = hmac.digest(settings.webhook_key, f"{notice}.{seconds}.{body}".encode(), "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": notice,
        "webhook-timestamp": str(seconds),
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }
    try:
        trust = ssl.create_default_context(cafile=settings.ca_file)
        response = httpx.post(
            str(settings.webhook_url), content=body, headers=headers, verify=trust, trust_env=False
        )
    except (httpx.HTTPError, OSError) as error:
        return type(error).__name__
    return None if response.is_success else f"HTTP {response.status_code}"
