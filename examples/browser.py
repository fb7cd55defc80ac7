"""The backend of browser.html. It stores the API key, selects the speaker and acts on the verdict."""

import argparse
import os
from pathlib import Path
from urllib.parse import quote

import httpx
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import FileResponse

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("speaker_id", help="the user who has passed the first authentication factor")
parser.add_argument("--port", type=int, default=8080)
arguments = parser.parse_args()

app = FastAPI()
voxseal = httpx.AsyncClient(
    base_url=os.environ.get("VOXSEAL_URL", "http://127.0.0.1:8000"),
    headers={"Authorization": f"Bearer {os.environ['VOXSEAL_API_KEY']}"},  # the client role is sufficient
    timeout=60,
)


@app.get("/")
def get_page() -> FileResponse:
    return FileResponse(Path(__file__).with_name("browser.html"))


@app.post("/voice-check")
async def verify_voice(request: Request) -> dict[str, str]:
    speaker_id = arguments.speaker_id  # take it from your session, never from the request
    response = await voxseal.post(f"/v1/speakers/{quote(speaker_id, safe='')}/verify", content=request.stream())
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        return {"message": "Too many attempts. Try again later."}
    result = response.raise_for_status().json()
    if result["verdict"] == "accept":
        return {"message": "Welcome."}  # mark the session as verified here, not in the page
    return {"message": result["detail"] or "That is not the voice of this account."}


uvicorn.run(app, port=arguments.port)
