"""A scratch home and workspace, and a scripted model in a process of its own."""

import multiprocessing
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

from benchmarks.workloads import scripted_model
from support.world import World


def _play(script, pipe):
    model = scripted_model()
    script(model)
    pipe.send(model.url)
    pipe.recv()


@contextmanager
def stage(work, script=None):
    """In this process the model would share the interpreter's lock with an orchestrator that is being measured."""
    context = multiprocessing.get_context("spawn")
    near, far = context.Pipe()
    player = context.Process(target=_play, args=(script or work.script, far), daemon=True)
    player.start()
    model = SimpleNamespace(url=near.recv())
    try:
        with tempfile.TemporaryDirectory() as scratch, closing(World(Path(scratch), model)) as world:
            world.config = work.config(model)
            yield world
    finally:
        player.kill()
        player.join()
