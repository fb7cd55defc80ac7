"""The encoder of a version-2 model, and the fusion of its score."""

from typing import Self

from pydantic import NonNegativeInt, PositiveInt

from app.engine.formats.container import Schema, StoredArray
from app.engine.formats.v1.scoring import CalibratorV1, NetworkReferenceV1
from app.engine.neural.embedding import Chunking
from app.engine.neural.frame_encoder import FrameEncoder
from app.engine.scoring.fusion import EncoderFusion, NetworkReference
from app.engine.scoring.normalization import Cohort


class FrameEncoderV2(Schema):
    graph: StoredArray


class CohortV2(Schema):
    mean: StoredArray
    whitening: StoredArray
    centroids: StoredArray
    top_count: PositiveInt


class ChunkingV2(Schema):
    chunk_seconds: PositiveInt
    max_chunk_count: PositiveInt


class FusionV2(Schema):
    network: NetworkReferenceV1 | FrameEncoderV2
    cohort: CohortV2
    calibrator: CalibratorV1
    side_info_rows: list[NonNegativeInt]
    probe_chunking: ChunkingV2
    enrollment_chunking: ChunkingV2

    @classmethod
    def from_runtime(cls, fusion: EncoderFusion) -> Self:
        network_schema = FrameEncoderV2 if isinstance(fusion.network, FrameEncoder) else NetworkReferenceV1
        return cls(
            network=network_schema.from_attributes(fusion.network),
            cohort=CohortV2.from_attributes(fusion.cohort),
            calibrator=CalibratorV1.from_runtime(fusion.calibrator),
            side_info_rows=fusion.side_info_rows,
            probe_chunking=ChunkingV2.from_attributes(fusion.probe_chunking),
            enrollment_chunking=ChunkingV2.from_attributes(fusion.enrollment_chunking),
        )

    def to_runtime(self) -> EncoderFusion:
        network_type = FrameEncoder if isinstance(self.network, FrameEncoderV2) else NetworkReference
        return EncoderFusion(
            network=network_type(**dict(self.network)),
            cohort=Cohort(**dict(self.cohort)),
            calibrator=self.calibrator.to_runtime(),
            side_info_rows=self.side_info_rows,
            probe_chunking=Chunking(**dict(self.probe_chunking)),
            enrollment_chunking=Chunking(**dict(self.enrollment_chunking)),
        )
