from tests.sources.mock_hub import hub  # noqa: F401
from tests.sources.remote_servers import bucket, moto_relay, web  # noqa: F401
