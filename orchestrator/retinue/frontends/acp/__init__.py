"""Retinue as an editor's agent, over the Agent Client Protocol."""

from retinue.frontends.acp.serving import serve as serve
