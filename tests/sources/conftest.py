from tests.sources.remote_servers import bucket, moto_relay, web  # noqa: F401
