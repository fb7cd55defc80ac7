"""Scaling with the speaker count and the audit log size. The largest database needs 10 GB of temporary space."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from app.engine.formats.model_file import dump_model
from app.engine.identification import compute_search_vector
from app.engine.model import SpeakerDigests
from benchmarks.servers import wait_until
from benchmarks.speed.audit_log import BUSY_SPEAKER, QUIET_SPEAKER, AuditLog
from benchmarks.speed.client import LoadClient, build_request, build_verify_request, create_client_key
from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.databases import BenchmarkDatabase, create_database, format_uid
from benchmarks.speed.processes import wait_until_idle
from benchmarks.speed.speech import encode_wav
from benchmarks.speed.timing import (
    format_counts,
    format_ms,
    format_ratio,
    measure_interleaved,
    measure_seconds,
    print_table,
)

ENTRIES_PER_SPEAKER = 10


@dataclass(frozen=True, eq=False)
class Instance:
    speaker_count: int
    database: BenchmarkDatabase
    log: AuditLog
    client: LoadClient
    key: str
    start_seconds: float


def run_benchmark(context: BenchmarkContext) -> None:
    # The default model with a different ID, so that rebuilding costs as much as after a real upgrade.
    new_model = dump_model(replace(context.model, training_speakers=SpeakerDigests.from_names(["somebody else"])))
    with ExitStack() as stack:
        instances = [
            _start_instance(context, size, stack)
            for size in context.select_size((100, 1000, 10_000, 100_000), (100, 1000))
        ]
        benchmark_pagination(context, instances[0], instances[-1])
        verification_latency = benchmark_verification(context, instances[0], instances[-1])
        benchmark_identification(context, instances, verification_latency)
        benchmark_activation(instances, new_model)
    benchmark_rebuild(context, new_model)


def _start_instance(context: BenchmarkContext, speaker_count: int, stack: ExitStack) -> Instance:
    database, log = stack.enter_context(create_database(context)), AuditLog(ENTRIES_PER_SPEAKER * speaker_count)
    database.add_speakers(range(speaker_count))
    log.write_entries(database, speaker_count)
    start_seconds = measure_seconds(stack.enter_context, server := database.create_server())
    wait_until_idle(server)
    return Instance(speaker_count, database, log, LoadClient(server), create_client_key(server), start_seconds)


def benchmark_pagination(context: BenchmarkContext, small: Instance, large: Instance) -> None:
    def build_page_paths(instance: Instance) -> dict[str, str]:
        log, oldest = instance.log, instance.log.entry_count // 10
        filters = {
            "unfiltered": "",
            "a busy speaker": f"speaker_id={BUSY_SPEAKER}",
            "a quiet speaker": f"speaker_id={QUIET_SPEAKER}",
            "a common verdict": "verdict=reject",
            "a rare verdict": "verdict=undecided",
            "since a minute ago": f"since={log.get_timestamp(log.entry_count - 60)}",
            "since the beginning": f"since={log.get_timestamp(0)}",
            "until long ago": f"until={log.get_timestamp(oldest)}",
            "one hour long ago": f"since={log.get_timestamp(oldest - 3600)}&until={log.get_timestamp(oldest)}",
        }
        listings = {
            f"Speakers, {name}": (f"speakers?{query}", format_uid(instance.speaker_count * 9 // 10))
            for name, query in {"unfiltered": "", "left behind": "left_behind=true"}.items()
        } | {f"Audit log, {name}": (f"verifications?{query}", log.get_id(oldest)) for name, query in filters.items()}
        return {
            f"{name}: {depth}": f"/v1/{path}{cursor}"
            for name, (path, deep_cursor) in listings.items()
            for depth, cursor in (("first page", ""), ("deep page", f"&cursor={deep_cursor}"))
            if not (cursor and "a minute ago" in name)  # too few entries for a deep page
        }

    def compare_instances(name: str) -> list[str]:
        requests = {instance: build_request("GET", build_page_paths(instance)[name]) for instance in (small, large)}
        measurements = {
            instance: lambda _, instance=instance: instance.client.measure_latency(requests[instance])
            for instance in requests
        }
        latencies = measure_interleaved(measurements, context.select_size(3, 1))
        return [
            name,
            *(
                f"{format_ms(latencies[instance])} ({len(instance.client.last_response['items'])})"
                for instance in latencies
            ),
        ]

    headers = [
        f"{instance.speaker_count:,} speakers, {instance.log.entry_count:,} entries" for instance in (small, large)
    ]
    print_table(
        "Latency for a page of up to 100 items, and the item count.",
        ["List", *headers],
        map(compare_instances, build_page_paths(small)),
    )


def benchmark_verification(context: BenchmarkContext, small: Instance, large: Instance) -> float:
    """Return the latency with the small database, in seconds."""
    voice_count, round_count = len(context.voices), context.select_size(small.speaker_count - 1, 5)

    def measure_verification(instance: Instance, probe_index: int, round_index: int) -> float:
        # The same voice and probe on both instances, with speakers spread over the whole database.
        trial = context.create_trial(round_index, probe_index)
        stride = (instance.speaker_count // small.speaker_count - 1) // voice_count * voice_count
        return instance.client.measure_latency(
            build_verify_request(trial._replace(speaker=round_index * (1 + stride)), instance.key)
        )

    rows, baselines = [], []
    for probe_index, cache in enumerate(["In the page cache", "Large database evicted from the page cache"]):
        large.database.flush(evict=bool(probe_index))
        latencies = measure_interleaved(
            {instance: partial(measure_verification, instance, probe_index) for instance in (small, large)}, round_count
        )
        rows.append(
            [
                cache,
                format_ms(latencies[small]),
                format_ms(latencies[large]),
                format_ratio(latencies[large] / latencies[small]),
            ]
        )
        baselines.append(latencies[small])
    print_table(
        f"One verification through HTTP, with a different speaker each time, median of {round_count}. "
        f"Reasons: {format_counts(small.client.reasons + large.client.reasons)}.",
        ["Databases", f"{small.speaker_count:,} speakers", f"{large.speaker_count:,} speakers", "Ratio"],
        rows,
    )
    return baselines[0]


def benchmark_identification(context: BenchmarkContext, instances: list[Instance], verification_latency: float) -> None:
    def measure_search(instance: Instance, round_index: int) -> float:
        return instance.client.measure_latency(
            build_request("POST", "/v1/identify", context.create_trial(round_index, 2).wav)
        )

    first_searches = {}
    for instance in instances:
        instance.client.reasons.clear()
        before = instance.client.server.get_memory_mb()
        first_searches[instance] = (
            format_ms(measure_search(instance, 0)),
            f"{instance.client.server.get_memory_mb() - before} MB",
        )
    latencies = measure_interleaved(
        {instance: partial(measure_search, instance) for instance in instances}, context.select_size(15, 2)
    )
    vector_megabytes = compute_search_vector(context.model, context.voices[0].voiceprint).nbytes / 2**20
    reasons = sum((instance.client.reasons for instance in instances), Counter[str]())
    print_table(
        f"Identification through HTTP. The first search loads the gallery. Reasons: {format_counts(reasons)}.",
        ["Speakers", "Latency", "Ratio to a verification", "First search", "Memory growth", "Search vectors"],
        [
            [
                f"{instance.speaker_count:,}",
                format_ms(latencies[instance]),
                format_ratio(latencies[instance] / verification_latency),
                *first_searches[instance],
                f"{vector_megabytes * instance.speaker_count:.1f} MB",
            ]
            for instance in instances
        ],
    )


def benchmark_activation(instances: list[Instance], new_model: bytes) -> None:
    rows = []
    for instance in instances:
        listing = instance.client.measure_latency(build_request("GET", "/v1/models"))
        rows.append(
            [
                f"{instance.speaker_count:,}",
                *map(format_ms, (instance.start_seconds, listing, *_activate_model(instance.client, new_model))),
            ]
        )
        instance.client.server.kill()  # its background rebuild would slow the next measurement
    print_table(
        "One run each.", ["Speakers", "Start to ready", "List the models", "Upload a model", "Activate it"], rows
    )


def benchmark_rebuild(context: BenchmarkContext, new_model: bytes) -> None:
    recordings = [encode_wav(voice.enrollment_samples) for voice in context.voices]

    def measure_rebuild(speaker_count: int) -> list[object]:
        with create_database(context) as database, database.create_server() as server:
            paths = [f"/v1/speakers/{speaker}/enrollments" for speaker in range(speaker_count)]
            client = LoadClient(server)
            client.measure_latencies(
                build_request("POST", path, recordings[index % len(recordings)]) for index, path in enumerate(paths)
            )
            _, duration = _activate_model(client, new_model)
            duration += wait_until(
                lambda: server.list_items("/v1/models")[-1]["speakers"] == speaker_count, interval_seconds=0.1
            )
            return [speaker_count, format_ms(duration), format_ms(duration / speaker_count)]

    print_table(
        "From an activation until all voiceprints are rebuilt, from up to 30 s of audio each; resolution 0.1 s.",
        ["Speakers", "Total", "Per speaker"],
        map(measure_rebuild, context.select_size((15, 150), (3,))),
    )


def _activate_model(client: LoadClient, model: bytes) -> tuple[float, float]:
    upload = client.measure_latency(build_request("POST", "/v1/models", model))
    return upload, client.measure_latency(build_request("POST", f"/v1/models/{client.last_response['id']}/activate"))
