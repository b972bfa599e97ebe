"""The FastAPI app, in front of any core."""

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from calclip_service import __version__
from calclip_service.front.budget import Budget
from calclip_service.front.gate import Gate
from calclip_service.front.pipeline import Pipeline
from calclip_service.front.replies import Json, error_body
from calclip_service.front.routes.classify import classify_routes
from calclip_service.front.routes.hf import hf_routes
from calclip_service.front.routes.operations import operations_routes
from calclip_service.front.routes.page import page_routes
from calclip_service.ids import PredictionIds, signing_secret
from calclip_service.protocol import Core
from calclip_service.settings import Settings


def create_app(settings: Settings, core: Core) -> FastAPI:
    app = FastAPI(
        title="calclip",
        summary="CLIP image classification whose confidence can be trusted.",
        version=__version__,
        redoc_url=None,
        exception_handlers={HTTPException: _no_such_route},
    )
    queue = Budget(settings.queue_length, "waiting images")
    pipeline = Pipeline(core, queue)
    app.include_router(classify_routes(core, pipeline, PredictionIds(signing_secret(settings))))
    app.include_router(hf_routes(pipeline))
    app.include_router(page_routes())
    app.include_router(operations_routes(core, pipeline.watchdog))
    api_key = settings.api_key.get_secret_value() if settings.api_key else None
    app.add_middleware(Gate, core=core, queue=queue, api_key=api_key)
    return app


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    code = request.scope["exchange"].error = "method_not_allowed" if error.status_code == 405 else "not_found"
    message = f"There is no {request.method} {request.url.path[:120]}. /docs lists the routes."
    return Json(error_body(code, message), error.status_code, error.headers)
