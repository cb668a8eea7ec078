"""What the orchestrator and its workers say to each other. docs/protocol.md is the specification."""
