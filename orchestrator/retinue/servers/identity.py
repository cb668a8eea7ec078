"""Who Retinue says it is, to every server."""

from retinue.version import __version__

CLIENT_INFO = {"name": "retinue", "version": __version__}
