"""The front ends beside the command line. Each is a thin layer on the public API."""
