from typing import Literal

from app.api.schemas.common import ResponseSchema


class Health(ResponseSchema):
    status: Literal["ok"] = "ok"
