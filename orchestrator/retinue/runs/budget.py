"""What a run and everything under it may spend."""

from retinue.config.schema import BudgetConfig
from retinue.runs.endings import Ending
from retinue_protocol.conversation import Usage

# The default limits are there to stop a runaway tree. Work that the caller lists is no runaway, so each such task
# adds to them. A limit that the config sets holds as it stands.
_PER_LISTED_TASK = {"max_requests": 50, "max_tasks": 10}


class Budget:
    def __init__(self, config: BudgetConfig, usage: Usage, tasks: int) -> None:
        self.usage = usage
        self.listed_tasks = 0
        self._config = config
        self._requests = usage.requests
        self._tasks = tasks
        self._is_metered = True

    def spend(self, usage: Usage) -> None:
        self.usage += usage
        self._is_metered &= bool(usage.tokens) or usage.cost is not None

    def admit_task(self) -> None:
        self._check("max_tasks", self._tasks, "sub-agents")
        self._tasks += 1

    def admit_request(self) -> None:
        self._check("max_requests", self._requests, "model requests")
        self._check("max_tokens", self.usage.tokens, "tokens")
        self._check("max_cost", self.usage.cost or 0, "US dollars")
        if self._config.max_cost and self.usage.cost is None:
            raise Ending("failed", "budget.max_cost can't be enforced: the provider did not report a request's usage")
        if self._config.max_tokens and not self._is_metered:
            raise Ending("failed", "budget.max_tokens can't be enforced: the provider did not report a request's usage")
        self._requests += 1

    def refund_request(self) -> None:
        """The provider refused it, so it cost nothing."""
        self._requests -= 1

    def _check(self, key: str, spent: float, unit: str) -> None:
        limit = getattr(self._config, key)
        if limit and key not in self._config.model_fields_set:
            limit += _PER_LISTED_TASK[key] * max(self.listed_tasks - 1, 0)
        if limit and spent >= limit:
            raise Ending("over_budget", f"the run reached its budget of {limit:,} {unit}; raise budget.{key}")
