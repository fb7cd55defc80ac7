from datetime import datetime

from pydantic import Field

from app.api.schemas.common import RequestSchema, ResponseSchema
from app.api.schemas.fields import Id, Text, Time
from app.storage.repositories.api_keys import Role


class KeyRequest(RequestSchema):
    name: Text = Field(examples=["login-page"])
    role: Role
    evidence: bool = Field(False, description="Show scores to this key. They let an impostor tune their audio.")
    expires_at: Time | None = Field(None, description="A future time, with its offset. Never if null.", examples=[None])
    false_accept_rate: float | None = Field(
        None, gt=0, lt=1, description="For this key's verdicts; at most the service's rate.", examples=[None]
    )


class Key(ResponseSchema):
    id: Id
    name: str = Field(examples=["login-page"])
    role: Role
    evidence: bool
    built_in: bool = Field(description="The admin key from the settings or the data directory.", examples=[False])
    false_accept_rate: float | None = Field(description="Null for the service's rate.", examples=[None])
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None = Field(description="Updated at most once a minute. Null if never used.")


class NewKey(Key):
    key: str = Field(description="Returned only once: only its hash is stored.")
