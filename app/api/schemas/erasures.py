from datetime import datetime

from pydantic import Field

from app.api.schemas.common import ResponseSchema


class Erasure(ResponseSchema):
    receipt: str = Field(examples=["vxe_5b0e7c1f9a3d4e68b2c7f01d8a94e635"])
    created_at: datetime
