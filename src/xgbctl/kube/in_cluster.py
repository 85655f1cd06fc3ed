"""A pod's own service account."""

import os
from pathlib import Path

from xgbctl.kube.access import FILE_REREAD_SECONDS, Access, tls_context
from xgbctl.kube.errors import CredentialsError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def is_in_cluster() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ


async def load_service_account(folder: Path = SERVICE_ACCOUNT) -> Access:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    try:
        return Access(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            namespace=(folder / "namespace").read_text().strip(),
            tls=tls_context(str(folder / "ca.crt")),
            lifetime=FILE_REREAD_SECONDS,
            authorization=f"Bearer {(folder / 'token').read_text().strip()}",
        )
    except OSError as error:
        raise CredentialsError(
            f"cannot read the pod's service account ({error}); "
            "set automountServiceAccountToken: true, or pass --kubeconfig"
        ) from error
