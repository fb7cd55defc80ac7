"""The simulated channel conditions of calibration trials."""

from dataclasses import dataclass

from app.datasets.augmentation import ChannelDistribution

ROOM = ChannelDistribution(room=1, noise=0.2)
TELEPHONE = ChannelDistribution(telephone=1, room=0.1, noise=0.2)
NOISE = ChannelDistribution(noise=1, clipping=0.05, snr_db=(2, 25))
OFFICE = ChannelDistribution(room=1, noise=1, snr_db=(10, 30))
MIXED = ChannelDistribution(room=0.4, noise=0.5, telephone=0.3, clipping=0.1, device=0.3)
DEVICE = ChannelDistribution(device=1, room=0.15, noise=0.15, telephone=0.1)
HIGH_PITCH = ChannelDistribution(speed=(1.15, 1.45))  # out-of-domain voices, such as children's, score high together


@dataclass(frozen=True)
class Condition:
    """The channel distributions of enrollments and probes. None applies no augmentation."""

    name: str
    enrollment: ChannelDistribution | None
    probe: ChannelDistribution | None
    is_shared_channel: bool = False  # all speakers of a scene use one channel, so impostors match the enrollment's


AS_RECORDED = Condition("as recorded", None, None)
# Scenes cycle through this list. High-variance conditions are repeated, and the odd length gives each fold all of them.
CONDITIONS = (
    *[AS_RECORDED] * 3,
    *[Condition("telephone probe", None, TELEPHONE)] * 2,
    *[Condition("noisy probe", None, NOISE)] * 2,
    Condition("reverberant probe", None, ROOM),
    Condition("mixed", MIXED, MIXED),
    *[Condition("shared office", OFFICE, OFFICE, is_shared_channel=True)] * 3,
    *[Condition("shared room", ROOM, ROOM, is_shared_channel=True)] * 2,
    *[Condition("shared noise", NOISE, NOISE, is_shared_channel=True)] * 2,
    *[Condition("shared telephone", TELEPHONE, TELEPHONE, is_shared_channel=True)] * 2,
    *[Condition("shared device", DEVICE, DEVICE, is_shared_channel=True)] * 4,
    Condition("high voices", HIGH_PITCH, HIGH_PITCH, is_shared_channel=True),
)
