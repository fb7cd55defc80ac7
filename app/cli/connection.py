"""Create the API client for a command, and convert its errors for the command line."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from app.cli.errors import ApiError
from app.cli.terminal import print_result
from app.errors import VoxsealError

if TYPE_CHECKING:
    from app.cli.client import ApiClient


_QUERY_PARAMETER = re.compile(r"\?(channel|encoding|sample_rate|force)=(?:true)?(\d*)")


@contextmanager
def open_client(*, as_json: bool, max_retries: int = 0) -> Iterator[ApiClient]:
    """Yield a client configured from the environment. If `as_json` is set, also print an error as JSON."""
    from app.cli.client import ApiClient
    from app.client_settings import ClientSettings

    try:
        with closing(ApiClient(ClientSettings.load(), max_retries)) as client:
            yield client
    except VoxsealError as error:
        detail = _QUERY_PARAMETER.sub(_format_option, str(error))
        print_result({"code": error.code, "detail": detail}, [], as_json=as_json)
        raise ApiError(error.code, detail) from None


def _format_option(match: re.Match[str]) -> str:
    """Convert a query parameter in an error message, such as `?channel=1`, to `--channel 1`."""
    return f"--{match[1].replace('_', '-')} {match[2]}".rstrip()
