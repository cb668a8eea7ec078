def test_a_job_works_in_the_home_folder_only_if_it_says_so(world, model):
    model.on("Go", "done")
    world.environment["HOME"] = str(world.workspace)
    world.config["cron"] = {"job": (job := {"schedule": "@daily", "prompt": "Go"})}
    for words in (("cron", "run", "job"), ("serve", "--port", 0)):
        refused = world.cli(*words)
        assert (refused.returncode, "cron.job.workdir" in refused.stderr, model.requests) == (2, True, [])
    job["workdir"] = "~"
    assert world.cli("cron", "run", "job").stdout == "done\n"
