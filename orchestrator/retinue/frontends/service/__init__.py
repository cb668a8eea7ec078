"""`retinue serve`: an HTTP API, a page and scheduled jobs on one warm orchestrator, and the API's client."""
