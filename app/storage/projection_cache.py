"""An in-memory cache of every enrolled speaker's projection, the short vector that identification searches."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import batched
from threading import Lock

import numpy as np
from sqlalchemy import Connection

from app.engine.arrays import FloatArray
from app.storage.encryption import Keyring
from app.storage.repositories import voiceprints
from app.storage.repositories.voiceprints import VoiceprintVersion

BATCH_SIZE = 500


@dataclass(frozen=True, eq=False)
class Gallery:
    """The speakers that one model verifies."""

    versions: list[VoiceprintVersion]
    indices: dict[str, int]  # by speaker id
    projections: FloatArray  # (speakers, dimensions)


@dataclass
class ProjectionCache:
    _checksum: object = None
    _galleries: dict[str, Gallery] = field(default_factory=dict)
    _lock: Lock = field(default_factory=Lock)

    @property
    def is_loaded(self) -> bool:
        return bool(self._galleries)

    def get_galleries(self, connection: Connection, keyring: Keyring) -> dict[str, Gallery]:
        """Return the galleries by model id. Every call revalidates the cache, and reloads only the changed rows."""
        with self._lock:
            if (checksum := voiceprints.compute_checksum(connection)) != self._checksum:
                versions_by_model = defaultdict(list)
                for model_id, version in voiceprints.list_enrolled_versions(connection):
                    versions_by_model[model_id].append(version)
                self._galleries = {
                    model_id: self._load_gallery(connection, keyring, model_id, versions)
                    for model_id, versions in versions_by_model.items()
                }
                self._checksum = checksum
            return self._galleries

    def _load_gallery(
        self, connection: Connection, keyring: Keyring, model_id: str, versions: list[VoiceprintVersion]
    ) -> Gallery:
        previous = self._galleries.get(model_id)
        projections = dict(zip(previous.versions, previous.projections, strict=True)) if previous else {}
        missing_stamps = [stamp for speaker_id, stamp in versions if (speaker_id, stamp) not in projections]
        for stamps in batched(missing_stamps, BATCH_SIZE, strict=False):
            projections |= voiceprints.get_projections(connection, keyring, stamps)
        versions = [version for version in versions if version in projections]  # the others changed concurrently
        indices = {speaker_id: index for index, (speaker_id, _) in enumerate(versions)}
        return Gallery(versions, indices, np.array([projections[version] for version in versions], np.float32))
