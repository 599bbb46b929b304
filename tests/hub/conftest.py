import threading

import httpx2
import huggingface_hub
import pytest
from huggingface_hub import constants

from tests.hub.mock_hub import TOKEN, MockHub


def _stay_on_loopback(request):
    assert request.url.host == "127.0.0.1"


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """A hub on loopback, to which the user is logged in. The real one is never asked."""
    with MockHub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        for name, value in {  # the client has read its environment variables by now
            "ENDPOINT": hub.address,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_TOKEN_PATH": str(tmp_path / "token"),
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_XET": True,  # its own client would escape the check below
            "HF_HUB_ETAG_TIMEOUT": constants.DEFAULT_ETAG_TIMEOUT,
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        huggingface_hub.set_client_factory(
            lambda: httpx2.Client(trust_env=False, event_hooks={"request": [_stay_on_loopback]})
        )
        yield hub
        hub.shutdown()
