"""GET /: the web page. It is one response, as no other path is open to a browser that has no key yet."""

import hashlib
from base64 import b64encode
from importlib.resources import files

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse


def page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    html = _static("page.html")
    policy = ["default-src 'none'", "connect-src 'self'", "img-src blob: data:"]
    policy += ["base-uri 'none'", "form-action 'none'", "frame-ancestors 'none'"]
    for tag, source in (("style", _static("page.css")), ("script", _static("page.js"))):
        html = html.replace(f"</{tag}>", f"{source}</{tag}>")
        policy.append(f"{tag}-src 'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'")
    headers = {"Content-Security-Policy": "; ".join(policy), "Cache-Control": "no-cache"}

    @router.api_route("/", methods=["GET", "HEAD"])
    async def page() -> Response:
        return HTMLResponse(html, headers=headers)

    return router


def _static(name: str) -> str:
    return (files("calclip_service.front") / "static" / name).read_text(encoding="utf-8")
