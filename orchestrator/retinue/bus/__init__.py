"""The orchestrator's end of the bus: who may join, which task runs where, and the local workers."""
