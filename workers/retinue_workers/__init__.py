"""The worker process: it runs agent loops and calls the model. It keeps nothing that matters."""
