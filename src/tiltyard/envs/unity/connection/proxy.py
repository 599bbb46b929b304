"""Unity's gRPC sends even a call to localhost through a proxy, unless told not to."""

import os

# gRPC reads only these spellings, and takes the first that is set.
_PROXIES = ("grpc_proxy", "https_proxy", "http_proxy")
_EXCEPTIONS = ("no_grpc_proxy", "no_proxy")
_HERE = "localhost,127.0.0.1"


def proxy_exceptions() -> dict[str, str]:
    """The variables with which a build reaches the trainer, and keeps its proxy for all else."""
    names = (*_EXCEPTIONS, "NO_PROXY")
    own = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    return {name: f"{_HERE},{os.environ.get(name, own)}".rstrip(",") for name in names}


def proxy_in_the_way() -> str | None:
    """The variable that would keep out an Editor that has this process's variables."""
    exceptions = next(filter(None, map(os.environ.get, _EXCEPTIONS)), "")
    return None if "localhost" in exceptions else next(filter(os.environ.get, _PROXIES), None)
