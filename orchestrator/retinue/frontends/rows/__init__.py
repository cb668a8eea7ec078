"""One sub-agent for each row of a file, with results that a later run carries on from."""
