"""The parts of the config that `retinue serve` and `retinue cron` read."""

from retinue.config.section import Section


class ServeConfig(Section):
    host: str = "127.0.0.1"
    port: int = 7410


class CronConfig(Section):
    passed_over = ("wrap_response",)

    jobs: tuple[object, ...] = ()
