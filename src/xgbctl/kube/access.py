"""Everything needed to reach an API server at one moment."""

import contextlib
import functools
import ssl
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from xgbctl.kube.errors import CredentialsError

# Tokens in files may live 10 minutes and are replaced after 8.
FILE_REREAD_SECONDS = 60


@dataclass(frozen=True)
class Access:
    server: str
    namespace: str
    tls: ssl.SSLContext
    # Seconds until these credentials should be loaded again.
    lifetime: float
    authorization: str | None = field(default=None, repr=False)
    server_hostname: str | None = None
    proxy: str | None = None


def tls_context(
    ca: str | None, certificate: str | None = None, key: str | None = None, *, verify: bool = True
) -> ssl.SSLContext:
    """Returns the same context until a file changes, because aiohttp pools connections by it."""
    contents = tuple(Path(path).read_bytes() for path in (ca, certificate, key) if path)
    return _tls_context(ca, certificate, key, verify, hash(contents))


@functools.lru_cache(maxsize=4)
def _tls_context(
    ca: str | None, certificate: str | None, key: str | None, verify: bool, _contents: int
) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca)
    # Python 3.13 demands X.509 extensions that the CAs of many clusters lack.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(certificate, key)
    return context


def proxy_for(server: str, configured: str | None) -> str | None:
    """The proxy to use, if any. aiohttp's own look-up would cost a thread hop on each request."""
    url = urlsplit(server)
    direct = (
        url.hostname == "localhost" or proxy_bypass(url.netloc) or _in_direct_range(url.hostname)
    )
    proxy = configured or (None if direct else getproxies().get(url.scheme))
    if proxy and proxy.lower().startswith("socks"):
        raise CredentialsError("SOCKS proxies are not supported; use an http or https proxy")
    return proxy


def _in_direct_range(host: str | None) -> bool:
    """kubectl takes CIDR ranges in `NO_PROXY` and never proxies loopback. urllib does neither."""
    for entry in ("127.0.0.0/8", "::1", *getproxies().get("no", "").split(",")):
        with contextlib.suppress(ValueError):
            if ip_address(host or "") in ip_network(entry.strip(), strict=False):
                return True
    return False
