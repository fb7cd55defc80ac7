"""Moving to another model and back."""

import time
from dataclasses import replace
from threading import Event

import numpy as np
import pytest

from app import errors
from app.engine.formats.model_file import compute_model_id, dump_model
from app.engine.scoring.rules import VoteRule
from app.services import maintenance, rebuilds
from app.services.startup import initialize_database, open_runtime
from tests.api.support import assert_problem, enroll, get_speaker_url, list_items, load_wav, run_test_server, verify
from tests.services.support import load_tiny_model, run_replicas, update_settings, with_initial_model, with_thresholds

OLD = compute_model_id(dump_model(with_thresholds()))


def with_scorer(**changes):
    model = with_thresholds(0.5, -0.5)
    return replace(model, scorer=replace(model.scorer, **changes))


def with_mixture(name, change):
    [ubm] = load_tiny_model().scorer.ubms
    return with_scorer(ubms=(replace(ubm, pooled=replace(ubm.pooled, **{name: change(getattr(ubm.pooled, name))})),))


def build_new_model():
    return with_mixture("variances", lambda variances: variances * np.float32(1.1))


def upload_model(api, model):
    return api.post("/v1/models", content=dump_model(model)).raise_for_status().json()["id"]


def activate_model(api, stored_id, **params):
    return api.post(f"/v1/models/{stored_id}/activate", params=params)


def get_progress(api):
    [rebuild] = [model["rebuild"] for model in list_items(api, "/v1/models") if model["active"]]
    return rebuild["done"], rebuild["pending"], rebuild["left_behind"]


def verify_voice(api, voice="john"):
    result = verify(api, voice, load_wav(voice)).raise_for_status().json()
    assert result["verdict"] == "accept"
    return result["model"], result["thresholds"]["accept"], result["score"]


def enroll_voices(api, *voices):
    for voice in voices:
        enroll(api, voice, load_wav(voice, "enroll")).raise_for_status()


@pytest.fixture
def tiny_settings(settings):
    return with_initial_model(settings)


@pytest.fixture
def paused_server(tiny_settings, monkeypatch):
    """A server that rebuilds nothing by itself, and a function that rebuilds as another replica would."""
    rebuild_all = rebuilds.rebuild_voiceprints
    monkeypatch.setattr(rebuilds, "rebuild_voiceprints", lambda *_: None)
    with run_test_server(tiny_settings) as api, open_runtime(tiny_settings) as runtime:
        yield api, lambda stop=None: rebuild_all(runtime, stop or Event())


def test_replicas_move_to_a_new_model_and_back(tiny_settings, monkeypatch):
    monkeypatch.setattr(maintenance, "REBUILD_INTERVAL_SECONDS", 0.05)
    with run_replicas(tiny_settings) as (first, second):
        enroll_voices(first, "john", "cori")
        before = verify_voice(second)
        new = upload_model(first, build_new_model())
        assert first.post("/v1/models", files={"model": dump_model(build_new_model())}).json()["id"] == new
        assert verify_voice(second) == before
        assert activate_model(first, new).json()["active"]
        assert enroll(second, "ljspeech", load_wav("ljspeech", "enroll")).json()["model"] == new
        for _ in range(1200):
            if not get_progress(second)[1]:
                break
            time.sleep(0.05)
        assert [(model["id"], model["speakers"]) for model in list_items(second, "/v1/models")] == [(OLD, 0), (new, 3)]
        enroll(first, "fresh", load_wav("john", "enroll")).raise_for_status()
        fresh = verify(second, "fresh", load_wav()).json()["score"]
        assert verify_voice(second) == (new, 0.5, pytest.approx(fresh, abs=0.1))
        assert fresh != before[2]

        activate_model(second, OLD).raise_for_status()
        assert verify_voice(first) == before


def test_a_speaker_keeps_their_model_until_a_rebuild_that_can_stop_and_resume(paused_server, inject_before_call):
    api, rebuild = paused_server
    enroll_voices(api, "john", "cori")
    before = verify_voice(api)
    activate_model(api, new := upload_model(api, build_new_model())).raise_for_status()
    assert (get_progress(api), verify_voice(api)) == ((0, 2, 0), before)
    inject_before_call(rebuilds, "estimate_voiceprint", (stop := Event()).set)
    rebuild(stop)
    assert get_progress(api) == (1, 1, 0)
    rebuild()
    assert (get_progress(api), verify_voice(api)[0]) == ((2, 0, 0), new)


@pytest.mark.parametrize("change", ["enroll", "drop", "erase", "roll back"])
def test_a_change_during_a_rebuild_is_not_lost(paused_server, inject_before_call, change):
    api, rebuild = paused_server
    enroll(api, "john", load_wav("john", "enroll"), load_wav("john", "probe-2")).raise_for_status()
    url = f"{get_speaker_url('john')}/enrollments"
    activate_model(api, new := upload_model(api, build_new_model())).raise_for_status()
    requests = {
        "enroll": lambda: enroll(api, "john", load_wav("john", "probe-3")),
        "drop": lambda: api.delete(f"{url}/{list_items(api, url)[1]['id']}"),
        "erase": lambda: api.delete(get_speaker_url("john")),
        "roll back": lambda: activate_model(api, OLD),
    }
    inject_before_call(rebuilds, "estimate_voiceprint", requests[change])
    rebuild()
    rebuild()
    if change == "erase":
        assert (get_progress(api), list_items(api, "/v1/speakers")) == ((0, 0, 0), [])
        return
    seconds = [enrollment["speech_seconds"] for enrollment in list_items(api, url)]
    assert len(seconds) == {"enroll": 3, "drop": 1, "roll back": 2}[change]
    assert api.get(get_speaker_url("john")).json()["speech_seconds"] == pytest.approx(sum(seconds), abs=0.1)
    assert verify_voice(api)[0] == (OLD if change == "roll back" else new)


def test_rolling_back_keeps_what_was_enrolled_since(paused_server):
    api, rebuild = paused_server
    enroll_voices(api, "john")
    activate_model(api, new := upload_model(api, build_new_model())).raise_for_status()
    rebuild()
    seconds = enroll(api, "john", load_wav("john", "probe-2")).json()["speech_seconds"]
    activate_model(api, OLD).raise_for_status()
    assert verify_voice(api)[0] == new
    rebuild()
    assert (verify_voice(api)[0], api.get(get_speaker_url("john")).json()["speech_seconds"]) == (
        OLD,
        pytest.approx(seconds, abs=0.1),
    )


def test_without_audio_a_speaker_is_left_behind_with_their_own_model(paused_server, tiny_settings):
    api, rebuild = paused_server
    with run_test_server(update_settings(tiny_settings, keep_audio=False)) as api_without_audio:
        enroll_voices(api_without_audio, "john")
        enroll_voices(api, "cori")
        before = verify_voice(api)
        activate_model(api, new := upload_model(api, with_thresholds(0.5, -0.5, lowest_rate=1e-6))).raise_for_status()
        enroll(
            api_without_audio, "cori", load_wav("cori", "probe-2")
        ).raise_for_status()  # this one needs no audio later
    rebuild()
    assert (get_progress(api), verify_voice(api)) == ((1, 0, 1), before)
    [listed] = list_items(api, "/v1/models")[1]["rebuild"]["left_behind_speakers"]
    assert listed == {"id": "john", "model": OLD, "left_behind": "audio_not_kept"}
    assert [speaker["id"] for speaker in list_items(api, "/v1/speakers", left_behind=True)] == ["john"]
    with pytest.raises(errors.UnsupportedRateError, match=f"earlier model {OLD}"):
        initialize_database(update_settings(tiny_settings, false_accept_rate=1e-5))

    assert enroll(api, "john", load_wav("john", "enroll"), replace=True).json()["model"] == new
    assert get_progress(api) == (2, 0, 0)


@pytest.mark.parametrize(
    ("error", "left_behind"), [(errors.PoorAudioError, "audio_refused"), (ValueError, "rebuild_failed")]
)
def test_one_failed_rebuild_blocks_no_other_and_can_be_retried(paused_server, inject_before_call, error, left_behind):
    def fail():
        raise error

    api, rebuild = paused_server
    enroll_voices(api, "john", "cori")
    activate_model(api, new := upload_model(api, build_new_model())).raise_for_status()
    inject_before_call(rebuilds, "extract_statistics", fail)
    rebuild()
    [speaker] = list_items(api, "/v1/speakers", left_behind=True)
    assert (get_progress(api), speaker["left_behind"], verify_voice(api, speaker["id"])[0]) == (
        (1, 0, 1),
        left_behind,
        OLD,
    )
    activate_model(api, new).raise_for_status()
    rebuild()
    assert get_progress(api) == (2, 0, 0)


def test_a_broken_model_is_not_stored(api):
    whole, points = dump_model(build_new_model()), build_new_model().rule.operating_points
    falling = replace(build_new_model().rule, operating_points=replace(points, accept_thresholds=np.array([-9.0, 9.0])))
    zero = replace(build_new_model().rule, operating_points=replace(points, false_accept_rates=np.zeros(2)))
    broken = [
        ("does not work", dump_model(replace(build_new_model(), rule=zero))),
        ("not a voxseal model", b""),
        ("damaged", whole[:-1]),
        ("NaN", dump_model(with_mixture("means", lambda means: means * np.float32("nan")))),
        ("does not work", dump_model(with_mixture("variances", np.negative))),
        ("don't fit", dump_model(with_mixture("means", lambda means: means[:, :-1]))),
        ("don't fit", dump_model(with_scorer(ubms=()))),
        ("infinite", dump_model(with_thresholds(accept=-np.inf))),
        ("threshold falls", dump_model(replace(build_new_model(), rule=falling))),
    ]
    for cause, content in broken:
        assert cause in assert_problem(api.post("/v1/models", content=content), 422, "invalid_model")
    assert len(list_items(api, "/v1/models")) == 1
    assert_problem(activate_model(api, "unknown"), 404, "model_not_found")


def test_a_model_that_cannot_promise_the_rate_is_not_activated(tiny_settings, caplog):
    voting = replace(load_tiny_model(), rule=VoteRule(0.0))
    with run_test_server(tiny_settings) as api:
        assert "0.002" in assert_problem(
            activate_model(api, upload_model(api, load_tiny_model())), 409, "unsupported_false_accept_rate"
        )
        assert "allow_uncalibrated" in assert_problem(
            activate_model(api, upload_model(api, voting)), 409, "uncalibrated_model"
        )
        assert [model["active"] for model in list_items(api, "/v1/models")] == [True, False, False]
        assert activate_model(api, upload_model(api, voting), allow_uncalibrated=True).json()["active"]
    assert "promises no false-accept rate" in caplog.text
    assert "promises no false-accept rate" in initialize_database(tiny_settings).warnings[0]


def test_a_new_package_only_offers_its_model(tiny_settings):
    assert initialize_database(tiny_settings).warnings == ()
    upgraded, new = (
        with_initial_model(tiny_settings, build_new_model()),
        compute_model_id(dump_model(build_new_model())),
    )
    prepared = initialize_database(upgraded)
    assert prepared.model_id == OLD
    assert f"POST /v1/models/{new}/activate" in prepared.warnings[0]
    with run_test_server(upgraded) as api:
        activate_model(api, new).raise_for_status()
    assert initialize_database(upgraded).warnings == ()
