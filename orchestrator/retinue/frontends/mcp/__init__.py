"""Delegation as MCP tools, so that another agent can be the parent."""

from retinue.frontends.mcp.server import build_server as build_server
