"""The thresholds for one API key, which may ask for a lower false-accept rate than the service's."""

from app.engine.model import Model
from app.engine.scoring.decision import Thresholds
from app.engine.scoring.rules import VoteRule
from app.errors import UnsupportedRateError
from app.services.model_cache import LoadedModel
from app.services.runtime import Runtime
from app.storage.repositories.api_keys import ApiKey


def select_rate(runtime: Runtime, key: ApiKey) -> float:
    """The service's rate may have been lowered since the key was created."""
    return min(runtime.settings.false_accept_rate, key.false_accept_rate or 1)


def select_thresholds(runtime: Runtime, key: ApiKey, loaded: LoadedModel) -> Thresholds:
    """Raise rather than verify at a higher rate than the key's."""
    if key.false_accept_rate is None:
        return loaded.thresholds
    require_supported_rate(key, loaded)
    return loaded.model.get_thresholds(select_rate(runtime, key))


def require_supported_rate(key: ApiKey, loaded: LoadedModel) -> None:
    min_rate = _get_min_rate(loaded.model)
    if key.false_accept_rate is not None and (min_rate is None or key.false_accept_rate < min_rate):
        supported = "no rate, since it is not calibrated" if min_rate is None else f"rates of {min_rate:g} and higher"
        raise UnsupportedRateError(
            f"The key {key.name!r} has a false_accept_rate of {key.false_accept_rate:g}, and model {loaded.id} "
            f"supports {supported}. Use a key with a supported rate, or a model calibrated on more speakers."
        )


def _get_min_rate(model: Model) -> float | None:
    if isinstance(model.rule, VoteRule):
        return None
    return float(model.rule.operating_points.false_accept_rates[0])
