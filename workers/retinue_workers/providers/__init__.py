"""Models behind one small interface. There is one module for each wire API, not for each vendor."""

from retinue_workers.providers.client import Providers
from retinue_workers.providers.failures import ModelError
from retinue_workers.providers.wire import NO_TOOLS, Encoded, Request, Tools

__all__ = ["NO_TOOLS", "Encoded", "ModelError", "Providers", "Request", "Tools"]
