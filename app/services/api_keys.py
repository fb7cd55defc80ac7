"""Authenticate, authorize, create and revoke API keys."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from app.errors import ForbiddenError, InvalidRequestError, KeyNotFoundError, UnauthenticatedError
from app.services.receipts import format_revocation_receipt
from app.services.runtime import Runtime
from app.services.thresholds import require_supported_rate
from app.storage.pagination import Page, PageRequest
from app.storage.repositories import api_keys, events, models
from app.storage.repositories.api_keys import ApiKey, Role
from app.storage.repositories.events import Actor, EventType

UNKNOWN_KEY_MESSAGE = "The key is unknown or revoked. Check it, or ask an admin for a new one."

logger = logging.getLogger(__name__)


def authenticate_batch(runtime: Runtime, key_secrets: Sequence[str]) -> list[ApiKey | UnauthenticatedError]:
    """Not cached, so that a revocation takes effect immediately on every replica."""
    with runtime.database.connect() as connection:
        keys = api_keys.find_keys_by_secrets(connection, key_secrets)
    return [_authenticate_key(runtime, key) for key in keys]


def require_valid_key(runtime: Runtime, key: ApiKey) -> None:
    """Raise if `key` was revoked or has expired since its authentication."""
    with runtime.database.connect() as connection:
        result = _authenticate_key(runtime, api_keys.find_key(connection, key.id))
    if isinstance(result, UnauthenticatedError):
        raise result


def require_role(key: ApiKey, *roles: Role, action: str = "This") -> None:
    """Raise unless the key's role includes one of `roles`."""
    if not any(map(key.role.includes, roles)):
        expected = " or ".join(f"'{role}'" for role in roles)
        raise ForbiddenError(f"{action} needs a key with the role {expected}, and this key has the role '{key.role}'.")


def generate_secret() -> str:
    return f"vxs_{secrets.token_urlsafe(32)}"  # the prefix lets secret scanners recognize a leaked key


def create_key(
    runtime: Runtime,
    actor: Actor,
    name: str,
    role: Role,
    *,
    evidence: bool,
    expires_at: datetime | None = None,
    false_accept_rate: float | None = None,
) -> tuple[ApiKey, str]:
    """Return the key and its secret. An admin key always sees evidence, and a support key never does."""
    evidence = role is Role.ADMIN or (evidence and role is not Role.SUPPORT)
    key = ApiKey(name, role, evidence, expires_at=expires_at, false_accept_rate=false_accept_rate)
    _validate_limits(runtime, key)
    with runtime.database.begin() as connection:
        store_key(connection, actor, key, secret := generate_secret())
    return key, secret


def list_keys(runtime: Runtime, request: PageRequest) -> Page[ApiKey]:
    pending_uses = runtime.key_usage.get_pending_uses()
    with runtime.database.connect() as connection:
        page = api_keys.list_keys(connection, request)
    keys = [replace(key, last_used_at=pending_uses.get(key.id, key.last_used_at)) for key in page.items]
    return Page(keys, page.next_cursor)


def revoke_key(runtime: Runtime, actor: Actor, key_id: str) -> None:
    with runtime.database.begin() as connection:
        key = api_keys.find_key(connection, key_id)
        if key is None:
            raise KeyNotFoundError("No key has this id. GET /v1/keys lists them.")
        if key.built_in:
            raise ForbiddenError("The built-in admin key can only be replaced: run `voxseal reset-admin-key`.")
        delete_key(connection, actor, key)
        log_revocation(key)


def log_revocation(key: ApiKey) -> str:
    """Return the receipt."""
    logger.info("Revoked a key. Receipt: %s", receipt := format_revocation_receipt(key.id))
    return receipt


def store_key(connection: Connection, actor: Actor, key: ApiKey, secret: str) -> None:
    api_keys.insert_key(connection, key, secret)
    details = {
        "id": key.id,
        "name": key.name,
        "role": key.role,
        "evidence": key.evidence,
        "expires_at": key.expires_at and key.expires_at.isoformat(),
        "false_accept_rate": key.false_accept_rate,
    }
    events.insert_event(connection, EventType.KEY_CREATED, actor, None, **details)


def delete_key(connection: Connection, actor: Actor, key: ApiKey) -> None:
    if api_keys.delete_key(connection, key.id):
        receipt = format_revocation_receipt(key.id)
        events.insert_event(connection, EventType.KEY_REVOKED, actor, id=key.id, name=key.name, receipt=receipt)


def _authenticate_key(runtime: Runtime, key: ApiKey | None) -> ApiKey | UnauthenticatedError:
    if key is None:
        return UnauthenticatedError(UNKNOWN_KEY_MESSAGE)
    if key.is_expired:
        return UnauthenticatedError(f"The key expired at {key.expires_at:%FT%TZ}. Ask an admin for a new one.")
    runtime.key_usage.record_use(key)
    return key


def _validate_limits(runtime: Runtime, key: ApiKey) -> None:
    if key.is_expired:
        raise InvalidRequestError(f"body.expires_at: {key.expires_at:%FT%TZ} is in the past. Give a future time.")
    if key.false_accept_rate is None:
        return
    if key.false_accept_rate > (max_rate := runtime.settings.false_accept_rate):
        raise InvalidRequestError(
            f"body.false_accept_rate: {key.false_accept_rate:g} is higher than the service's, {max_rate:g}. "
            "A key can only be stricter."
        )
    with runtime.database.connect() as connection:
        active_model_id = models.get_active_model_id(connection)
    require_supported_rate(key, runtime.models.get_model(active_model_id))
