"""The application factory."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from threadpoolctl import threadpool_limits

from app.api import problems
from app.api.auth import REQUIRE_CLIENT
from app.api.batching import BatchQueue
from app.api.middleware import build_middleware
from app.api.routes import ROUTERS
from app.console.routes import mount_console
from app.services.api_keys import authenticate_batch
from app.services.maintenance import run_maintenance
from app.services.replicas import register_replica
from app.services.startup import open_runtime, require_ready
from app.services.verifications import verify_batch
from app.settings import Settings

DESCRIPTION = """Speaker verification: enroll a voice under your own id, then verify recordings against it.

Press **Authorize** and give a key to try the routes here. Each route names its minimum role:
`client`, then `enroller`, then `admin`. The role `support` has only the routes that name it."""


def create_app(settings: Settings | None = None) -> FastAPI:
    """Create the service on a database that `initialize_database` has set up. `settings` default to the environment."""
    settings = settings or Settings.load()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        # A thread for each admitted request, so that those waiting for a row lock delay no other.
        current_default_thread_limiter().total_tokens = 2 * settings.queue_requests
        # The matrices are small, so worker processes use the cores better than BLAS threads do.
        with threadpool_limits(1), open_runtime(settings) as runtime, register_replica(runtime):
            require_ready(runtime)
            gc.freeze()  # exclude the imported modules from full collections, which pause all requests
            with run_maintenance(runtime):
                yield {
                    "runtime": runtime,
                    "authentication_queue": BatchQueue("authenticate", partial(authenticate_batch, runtime)),
                    "verification_queue": BatchQueue("verify", partial(verify_batch, runtime)),
                }
            gc.unfreeze()

    app = FastAPIOffline(
        title="voxseal",
        version=version("voxseal"),
        description=DESCRIPTION,
        lifespan=lifespan,
        middleware=build_middleware(settings),
        redoc_url=None,
        static_url="/docs/static",
        redirect_slashes=False,  # an empty id must not redirect to the parent route
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it would export paths, with speaker ids
        generate_unique_id_function=lambda route: route.name,
    )
    for router in ROUTERS:
        app.include_router(router)
    mount_console(app, require_key=REQUIRE_CLIENT)
    problems.install_problem_handlers(app)
    return app
