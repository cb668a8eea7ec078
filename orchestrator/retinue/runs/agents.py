"""Named agents."""

from collections.abc import Mapping

from retinue.config.schema import NamedAgent

Agents = Mapping[str, NamedAgent]
