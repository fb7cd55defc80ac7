"""HTTP latency by audio duration and format, and the CPU cost of streaming, with one worker."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from websockets import ConnectionClosed
from websockets.asyncio.client import ClientConnection, connect

from benchmarks.servers import Server
from benchmarks.speed.client import LoadClient, build_request, build_verify_request, create_client_key
from benchmarks.speed.context import BenchmarkContext, Trial
from benchmarks.speed.databases import create_database
from benchmarks.speed.processes import get_cpu_seconds, wait_until_idle
from benchmarks.speed.speech import encode_audio, encode_wav
from benchmarks.speed.timing import format_counts, format_ms, format_ratio, measure_interleaved, print_table

FORMATS = {  # container, codec, sample rate and layout
    "WAV, 16 kHz": ("wav", "pcm_s16le", 16_000, "mono"),
    "WAV, 48 kHz stereo": ("wav", "pcm_s16le", 48_000, "stereo"),
    "FLAC, 16 kHz": ("flac", "flac", 16_000, "mono"),
    "MP3, 44.1 kHz": ("mp3", "libmp3lame", 44_100, "mono"),
    "Ogg Opus, 16 kHz": ("ogg", "libopus", 16_000, "mono"),
    "WebM Opus, 48 kHz stereo": ("webm", "libopus", 48_000, "stereo"),
    "M4A, 48 kHz stereo": ("ipod", "aac", 48_000, "stereo"),
    "G.711 WAV, 8 kHz": ("wav", "pcm_mulaw", 8000, "mono"),
}
PACKET_SECONDS, PACKET_BYTES = 0.02, 160


def run_benchmark(context: BenchmarkContext) -> None:
    # Each request has its own speaker, so that none is a replay. All uploads use the first voice.
    round_count, caller_count, calls_per_caller = context.select_size((5, 30, 3), (1, 3, 1))
    voice_count = len(context.voices)
    upload_speakers = range(0, (round_count + 1) * (5 + 2 * len(FORMATS)) * voice_count, voice_count)
    stream_speakers = range(upload_speakers.stop, upload_speakers.stop + caller_count * calls_per_caller)
    with create_database(context) as database:
        database.add_speakers([*upload_speakers, *stream_speakers])
        with database.create_server() as server:
            wait_until_idle(server)
            upload_timer = UploadTimer(server, iter(upload_speakers), round_count)
            benchmark_durations(context, upload_timer)
            benchmark_formats(context, upload_timer)
            benchmark_streams(context, server, upload_timer.key, stream_speakers, caller_count)


class UploadTimer:
    def __init__(self, server: Server, speakers: Iterator[int], round_count: int) -> None:
        self._server = server
        self._speakers = speakers
        self._round_count = round_count
        self.key = create_client_key(server)

    def time_verifications(self, bodies: dict[str, bytes]) -> dict[str, tuple[float, Counter[str]]]:
        clients = {name: LoadClient(self._server) for name in bodies}

        def measure_upload(name: str, _: int) -> float:
            return clients[name].measure_latency(
                build_verify_request(Trial(next(self._speakers), 0, bodies[name]), self.key)
            )

        latencies = measure_interleaved({name: partial(measure_upload, name) for name in bodies}, self._round_count)
        return {name: (latencies[name], clients[name].reasons) for name in bodies}

    def time_enrollments(self, bodies: dict[str, bytes]) -> dict[str, float]:
        def measure_upload(name: str, round_index: int) -> float:
            path = f"/v1/speakers/new-{name}-{round_index}/enrollments"
            return LoadClient(self._server).measure_latency(build_request("POST", path, bodies[name]))

        return measure_interleaved({name: partial(measure_upload, name) for name in bodies}, self._round_count)


def benchmark_durations(context: BenchmarkContext, upload_timer: UploadTimer) -> None:
    def encode_durations(*durations: int) -> dict[str, bytes]:
        return {str(duration): encode_wav(context.voices[0].get_samples(duration)) for duration in durations}

    enrolled = upload_timer.time_enrollments(encode_durations(10, 30, 300))
    verified = upload_timer.time_verifications(encode_durations(1, 2, 5, 30, 300))
    print_table(
        "Latency by WAV duration. Beyond 25 s the speech repeats.",
        ["Request", "Time", "Per second of audio", "Reasons"],
        [
            [f"Enroll {name} s", format_ms(latency), format_ms(latency / int(name)), ""]
            for name, latency in enrolled.items()
        ]
        + [
            [f"Verify {name} s", format_ms(latency), format_ms(latency / int(name)), format_counts(reasons)]
            for name, (latency, reasons) in verified.items()
        ],
    )


def benchmark_formats(context: BenchmarkContext, upload_timer: UploadTimer) -> None:
    durations = context.select_size((5, 50), (5, 6))
    short_results, long_results = (
        upload_timer.time_verifications(
            {
                name: encode_audio(context.voices[0].get_samples(duration), *encoding)
                for name, encoding in FORMATS.items()
            }
        )
        for duration in durations
    )
    wav_latency = next(iter(short_results.values()))[0]
    print_table(
        "Verification latency by format.",
        ["Format", f"{durations[0]} s", "Ratio to the first", f"{durations[1]} s", "Reasons"],
        [
            [
                name,
                format_ms(latency),
                format_ratio(latency / wav_latency),
                format_ms(long_results[name][0]),
                format_counts(reasons + long_results[name][1]),
            ]
            for name, (latency, reasons) in short_results.items()
        ],
    )


def benchmark_streams(context: BenchmarkContext, server: Server, key: str, speakers: range, caller_count: int) -> None:
    """Packets are sent in real time. Faster sending would batch them, and understate the server's CPU cost."""
    audio = [encode_audio(voice.probe_samples, "mulaw", "pcm_mulaw", 8000, "mono") for voice in context.voices]
    packet_counts, reasons = Counter[int](), Counter[str]()

    async def send_audio(socket: ClientConnection, speaker: int) -> None:
        clock, payload = asyncio.get_running_loop().time, audio[speaker % len(audio)]
        start_time = clock()
        with suppress(ConnectionClosed):
            for offset in range(0, len(payload), PACKET_BYTES):
                await socket.send(payload[offset : offset + PACKET_BYTES])
                packet_counts[speaker] += 1
                await asyncio.sleep(start_time + packet_counts[speaker] * PACKET_SECONDS - clock())
            await socket.send('{"event": "end"}')

    async def run_caller(caller: int) -> None:
        await asyncio.sleep(caller / caller_count)  # staggers the callers
        for speaker in speakers[caller::caller_count]:
            url = f"ws://127.0.0.1:{server.port}/v1/speakers/{speaker}/verify/stream"
            async with connect(url, proxy=None, compression=None, max_queue=None) as socket:
                await socket.send(json.dumps({"key": key, "sample_rate": 8000, "encoding": "mulaw"}))
                await send_audio(socket, speaker)  # until the verdict closes the socket
                reasons[json.loads([event async for event in socket][-1])["reason"]] += 1

    async def run_callers() -> None:
        await asyncio.gather(*map(run_caller, range(caller_count)))

    before = get_cpu_seconds(server)
    asyncio.run(run_callers())
    cpu_seconds_used, audio_seconds = get_cpu_seconds(server) - before, packet_counts.total() * PACKET_SECONDS
    print_table(
        f"{len(speakers)} target trials as G.711 streams in 20 ms packets, {caller_count} concurrent.",
        ["Audio until a verdict", "Server CPU per second of audio", "Streams per core", "Reasons"],
        [
            [
                f"{audio_seconds / len(speakers):.1f} s",
                format_ms(cpu_seconds_used / audio_seconds),
                f"{audio_seconds / cpu_seconds_used:.0f}",
                format_counts(reasons),
            ]
        ],
    )
