"""Child processes that can't outlive the orchestrator."""
