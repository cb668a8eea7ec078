"""The file, terminal and web tools. They run here, once the orchestrator has said yes."""
