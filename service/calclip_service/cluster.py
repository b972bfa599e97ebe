"""The entry point that deploy/ray-serve.yaml names."""

from typing import Any

from ray import serve

from calclip.errors import InvalidInput
from calclip_service.hosting.ray_replica import Replica
from calclip_service.settings import read_settings


def build(args: dict[str, Any]) -> serve.Application:
    """Settings are read here, once, so that no two replicas differ in their secret or API key."""
    settings = read_settings(**args)
    if not settings.secret:
        raise InvalidInput(
            "Replicas must sign prediction ids alike. Set CALCLIP_SECRET, and CALCLIP_API_KEY if you "
            "use one, on every node before `ray start`."
        )
    application: serve.Application = serve.deployment(serve.ingress()(Replica), name="calclip").bind(settings)
    return application
