import sys

import pytest

from support import commands

site = commands.site


async def test_a_background_command_that_is_refused_hears_of_the_sandbox(site):
    async with site.attempt() as attempt:
        await attempt.run("while read line; do :; done; echo > ~/made", background=True)
        said = await attempt.manage("close") + await attempt.manage("wait")
    assert "outside_sandbox" in said


@pytest.mark.parametrize("network", [False, True])
async def test_the_network_is_blamed_only_if_it_is_closed(site, network):
    said = (await site.run("echo Error: getaddrinfo EAI_AGAIN; exit 1", network=network)).text
    assert ("reaches only servers" in said) is not network


@pytest.mark.skipif(sys.platform != "linux", reason="a limit of Landlock")
async def test_a_new_program_beside_a_hidden_file_is_said_to_start_from_the_next_command_and_does(site):
    site.backend = "landlock"
    (site.root / ".env").touch()
    async with site.attempt(hidden=[site.root / ".env"]) as attempt:
        assert "from the next command on" in (await attempt.run("cp /bin/true . && ./true")).text
        assert not (await attempt.run("./true")).is_error
