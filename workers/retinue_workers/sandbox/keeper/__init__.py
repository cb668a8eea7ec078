"""The keeper: a small process that starts one command, confines it, and leaves nothing of it behind.

It runs as a top-level package in a bare interpreter, once for each command. So it imports only its own modules and
the quick parts of the standard library, which leaves out pathlib, dataclasses and typing.
"""
