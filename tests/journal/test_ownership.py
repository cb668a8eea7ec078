import fcntl
import threading

import anyio.from_thread

from retinue.journal import history
from retinue.journal.ownership import claim_run, is_owned
from support.model import pause
from support.world import wait_for


def test_one_who_only_looks_at_a_lock_is_not_taken_for_its_owner(tmp_path):
    (tmp_path / "locks").mkdir()
    with (tmp_path / "locks" / "run").open("w") as looker:
        fcntl.flock(looker, fcntl.LOCK_SH)
        (leaving := threading.Timer(0.05, fcntl.flock, (looker, fcntl.LOCK_UN))).start()
        with claim_run(tmp_path, "run"):
            leaving.join()
            assert is_owned(tmp_path, "run")


async def test_a_run_that_ends_while_it_is_being_listed_is_not_called_interrupted(world, model, monkeypatch):
    def once_it_has_ended(home, run_id):
        anyio.from_thread.run_sync(handle.cancel)
        wait_for(lambda: handle.done)
        return is_owned(home, run_id)

    model.on("go", pause(300))
    monkeypatch.setattr(history, "is_owned", once_it_has_ended)
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("go")
        assert (await orchestrator.find_run(handle.id)).status == "cancelled"
