"""Keeps one worker running for each enabled webhook, while this process is the leader."""

from faceroll.events.webhook_worker import WebhookWorker
from faceroll.storage.session import Storage


class WebhookDispatcher:
    """An `OutboxConsumer`."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._workers: dict[int, WebhookWorker] = {}

    def run_step(self) -> bool:
        with self._storage.read() as session:
            webhooks = {webhook.pk: webhook for webhook in session.webhooks.list_enabled()}
            last_pks = session.outbox.get_last_pks() if webhooks else {}
        for pk in self._workers.keys() - webhooks.keys():
            self._workers.pop(pk).stop()
        for pk, webhook in webhooks.items():
            if pk not in self._workers:
                worker = WebhookWorker(self._storage, webhook)
                worker.start()
                self._workers[pk] = worker
            elif last_pks.get(webhook.collection_pk, 0) > webhook.cursor_pk:
                self._workers[pk].wake()
        return bool(self._workers)

    def suspend(self) -> None:
        workers, self._workers = self._workers.values(), {}
        for worker in workers:
            worker.stop()
        for worker in workers:
            worker.join()
