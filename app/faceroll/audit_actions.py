"""The actions of the audit log, shared by the server and the client."""

from typing import Literal

AuditAction = Literal[
    "person.created",
    "person.updated",
    "person.merged",
    "person.deleted",
    "person.expired",
    "person.exported",
    "sample.added",
    "sample.moved",
    "sample.deleted",
    "collection.created",
    "collection.updated",
    "collection.deleted",
    "collection.exported",
    "attendance.exported",
    "event.confirmed",
    "event.rejected",
    "event.deleted",
    "finding.dismissed",
    "retrain.requested",
    "key.created",
    "key.revoked",
    "key.reset",
    "webhook.created",
    "webhook.updated",
    "webhook.tested",
    "webhook.disabled",
    "webhook.deleted",
]
