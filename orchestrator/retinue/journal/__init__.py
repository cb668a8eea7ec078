"""The journal: every event of every run, in one SQLite file that several processes can share."""
