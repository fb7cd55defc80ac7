"""Regenerate the reference tables in docs/ from the code: `uv run python docs/generate_reference.py`.

Each table is the text between `<!-- generated: NAME -->` and `<!-- end generated -->`.
"""

import html
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute, APIWebSocketRoute
from typer.main import get_command

from app.api.auth import RequireRole
from app.api.problems import INTERNAL_ERROR, STATUS_CODES
from app.api.routes import ROUTERS
from app.cli.main import cli
from app.settings import Settings

DOCS_DIRECTORY = Path(__file__).parent
BLOCK_PATTERN = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end generated -->)", re.DOTALL)

# A WebSocket route authenticates in its body, so its role is not among its dependencies.
WEBSOCKET_ROUTES = {"verify_stream": ("client", "Verify [a live call](call-center.md#stream-a-live-call).")}

# The router, the exception handler and the bundled nginx return these without a `VoxsealError`.
OTHER_STATUS_CODES = {"not_found": 404, "method_not_allowed": 405, INTERNAL_ERROR.code: 500, "no_replica": 503}
ERROR_CAUSES = {
    "unauthenticated": "The key is missing, unknown, expired or revoked",
    "forbidden": "The key's role is insufficient, or the key to revoke is the built-in one",
    **{
        f"{resource}_not_found": "Nothing has this id"
        for resource in ("speaker", "enrollment", "verification", "key", "model")
    },
    **dict.fromkeys(("not_found", "method_not_allowed"), "No such route"),
    "upload_timeout": "The body arrived too slowly",
    "unsupported_false_accept_rate": "The model is not calibrated for the FAR of a running replica or of a key",
    "uncalibrated_model": "The model guarantees no FAR, and `allow_uncalibrated` is not set",
    "network_unavailable": "The model's network is missing or differs",
    "speaker_not_enrolled": "The speaker has less than 10 s of speech",
    "speaker_opted_out": "The id has [opted out](security.md#opt-out-and-consent)",
    "speaker_erased": "The id was erased, and `refuse_erased` is set",
    "consent_required": "`VOXSEAL_REQUIRE_CONSENT` is on, and the speaker would have no `consent_reference`",
    "model_in_use": "The model to delete is active, or still verifies speakers",
    "voice_mismatch": "The recording to enroll is another voice",
    **dict.fromkeys(("audio_too_large", "model_too_large"), "Over 50 MB"),
    "audio_too_long": "Over the duration or sample limit",
    "audio_undecodable": "Empty, truncated, damaged or unsupported",
    "invalid_request": "A parameter, id or body is invalid",
    **dict.fromkeys(("no_speech", "poor_audio"), "The recording is unfit to enroll"),
    "ambiguous_channels": "The recording to enroll is a two-party call: give `channel`",
    "invalid_model": "The model is damaged, or failed its test run",
    "speaker_locked": "Too many failed attempts",
    "internal_error": "The log has the cause, under the `X-Request-ID`",
    "overloaded": "A [queue](deployment.md#limits) is full or timed out. Nothing was done",
    "model_unavailable": "This server lacks the model's network, or its FAR is too low for the model",
    "storage_unavailable": "The database is down or full, a lock timed out, or a privilege is missing",
    "wrong_encryption_key": "This server lacks a key that the database uses, or stored data was altered",
    "no_replica": "From the bundled nginx: no replica responded",
}


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def format_row(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |\n"

    return format_row(header) + "|---" * len(header) + "|\n" + "".join(map(format_row, rows))


def format_names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def render_settings() -> str:
    rows = [
        (
            f"`VOXSEAL_{name.upper()}`",
            "" if field.default_factory or field.default is None else f"`{str(field.default).lower()}`",
            field.description or "",
        )
        for name, field in Settings.model_fields.items()
    ]
    return format_table(("Variable", "Default", "Meaning"), rows)


def render_routes() -> str:
    """Return the table of routes, then the table of their described query parameters."""
    route_rows, descriptions = [], set()
    for route in (route for router in ROUTERS for route in router.routes):
        if isinstance(route, APIWebSocketRoute):
            route_rows.append((f"`WS {route.path}`", *WEBSOCKET_ROUTES[route.name], ""))
        elif isinstance(route, APIRoute):
            calls = (dependency.call for dependency in route.dependant.dependencies)
            roles = next((call.roles for call in calls if isinstance(call, RequireRole)), ["none"])
            summary = re.sub(r" (Role: [\w ]+|Needs no key)\.$", "", route.description)
            query = [field for field in get_flat_params(route.dependant) if field.name not in route.param_convertors]
            descriptions |= {(f"`{field.alias}`", field.field_info.description) for field in query}
            label = f"`{', '.join(sorted(route.methods))} {route.path}`"
            route_rows.append((label, ", ".join(roles), summary, format_names(f.alias for f in query)))
    parameter_rows = sorted((name, description) for name, description in descriptions if description)
    return "\n".join(
        (
            format_table(("Route", "Role", "Description", "Query parameters"), route_rows),
            format_table(("Query parameter", "Meaning"), parameter_rows),
        )
    )


def render_errors() -> str:
    """Raise KeyError for an error code that is missing from `ERROR_CAUSES`."""
    codes_by_row = defaultdict(list)
    for code, status in ({error.code: status for error, status in STATUS_CODES.items()} | OTHER_STATUS_CODES).items():
        codes_by_row[status, ERROR_CAUSES[code]].append(code)
    rows = [(str(status), format_names(codes), cause) for (status, cause), codes in codes_by_row.items()]
    return format_table(("Status", "`code`", "Cause"), sorted(rows))


def iterate_commands(command: Any, path: str) -> Iterator[tuple[str, Any]]:
    if not (subcommands := getattr(command, "commands", None)):
        yield path, command
    for name, subcommand in (subcommands or {}).items():
        yield from iterate_commands(subcommand, f"{path} {name}")


def format_parameter(parameter: Any) -> tuple[str, str, str]:
    """Return the name, default and help of a command's argument or option."""
    if parameter.param_type_name == "argument":
        names = [(parameter.metavar or parameter.name.upper()).removesuffix("...") + "..." * (parameter.nargs == -1)]
    else:
        names = [*parameter.opts, *parameter.secondary_opts]
    if parameter.required:
        default = "Required"
    elif isinstance(parameter.show_default, str):
        default = parameter.show_default
    else:
        default = "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"
    return format_names(names), default, html.escape(parameter.help or "", quote=False)


def render_commands() -> str:
    sections = []
    for path, command in iterate_commands(get_command(cli), "voxseal"):
        sections.append(f"### {path}\n\n{html.escape(command.help, quote=False)}\n")
        if rows := [format_parameter(parameter) for parameter in command.params if not parameter.hidden]:
            sections.append(format_table(("Parameter", "Default", "Meaning"), rows))
    return "\n".join(sections)


RENDERERS: dict[str, Callable[[], str]] = {
    "settings": render_settings,
    "routes": render_routes,
    "errors": render_errors,
    "commands": render_commands,
}


def render_page(text: str) -> str:
    return BLOCK_PATTERN.sub(lambda block: block[1] + RENDERERS[block[2]]() + block[3], text)


def main() -> None:
    for page in DOCS_DIRECTORY.glob("*.md"):
        text = page.read_text("utf-8")
        if (rendered := render_page(text)) != text:
            page.write_text(rendered, "utf-8", newline="\n")
            print(f"Updated {page.name}")


if __name__ == "__main__":
    main()
