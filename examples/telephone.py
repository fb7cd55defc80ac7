"""Verify a caller while they speak: G.711 in 20 ms packets over the WebSocket. Exits with 0 only on accept."""

import argparse
import asyncio
import io
import json
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import quote

import soundfile
import soxr
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

SAMPLE_RATE, PACKET_BYTES = 8000, 160


async def simulate_call(file: str) -> AsyncIterator[bytes]:
    """Simulate a call by yielding `file` as G.711 packets in real time. Replace it with the caller's RTP payloads."""
    samples, file_sample_rate = soundfile.read(file, always_2d=True)
    buffer = io.BytesIO()
    soundfile.write(
        buffer,
        soxr.resample(samples[:, 0], file_sample_rate, SAMPLE_RATE).clip(-1, 1),
        SAMPLE_RATE,
        "ULAW",
        format="RAW",
    )
    buffer.seek(0)
    while packet := buffer.read(PACKET_BYTES):
        yield packet
        await asyncio.sleep(PACKET_BYTES / SAMPLE_RATE)


async def send_packets(stream: ClientConnection, packets: AsyncIterator[bytes]) -> None:
    with suppress(ConnectionClosed):  # the service closes the connection after the verdict
        await stream.send(json.dumps({"sample_rate": SAMPLE_RATE, "encoding": "mulaw"}))
        async for packet in packets:
            await stream.send(packet)
        await stream.send(json.dumps({"event": "end"}))


async def verify_caller(speaker_id: str, packets: AsyncIterator[bytes]) -> bool:
    base_url = os.environ.get("VOXSEAL_URL", "http://127.0.0.1:8000").rstrip("/").replace("http", "ws", 1)
    url = f"{base_url}/v1/speakers/{quote(speaker_id, safe='')}/verify/stream"
    headers = {"Authorization": f"Bearer {os.environ['VOXSEAL_API_KEY']}"}  # the client role is sufficient
    async with connect(url, additional_headers=headers) as stream, asyncio.TaskGroup() as tasks:
        send_task = tasks.create_task(send_packets(stream, packets))
        async for message in stream:
            event = json.loads(message)
            if event["event"] == "progress":
                print(f"{event['speech_seconds']} s of speech")
                continue
            send_task.cancel()
            print(
                f"{event['verdict']}: {event['reason']}" if event["event"] == "verdict" else f"error: {event['detail']}"
            )
            return bool(event["event"] == "verdict" and event["verdict"] == "accept")
    return False


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("speaker_id")
parser.add_argument("file")
arguments = parser.parse_args()
raise SystemExit(0 if asyncio.run(verify_caller(arguments.speaker_id, simulate_call(arguments.file))) else 1)
