"""One router for each resource. The name of a route function is published as its OpenAPI `operationId`."""

from app.api.routes import (
    api_keys,
    enrollments,
    erasures,
    events,
    exports,
    health,
    identifications,
    models,
    opt_outs,
    speakers,
    streams,
    verifications,
)

ROUTERS = (
    verifications.router,
    enrollments.router,
    streams.router,
    identifications.router,
    speakers.router,
    exports.router,
    erasures.router,
    opt_outs.router,
    events.router,
    models.router,
    api_keys.router,
    health.router,
)
