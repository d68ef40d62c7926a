"""Downloading files, with retries."""

import logging
import ssl
from collections.abc import Iterator
from pathlib import Path

import requests
import tenacity
from huggingface_hub import is_offline_mode
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import httpx

from fmseq.core.errors import UserError
from fmseq.core.files import matches

log = logging.getLogger(__name__)

TRIES = 4
FIRST_PAUSE_SECONDS = 2.0
TIMEOUT_SECONDS = 60
# Tatoeba's server is reported to answer 406 to the default agents of Python's libraries. Ours is untried.
USER_AGENT = "fmseq (corpus download)"

# Our own downloads and gdown use requests. huggingface_hub and datasets use the httpx that the former exports.
_WITH_A_STATUS = requests.HTTPError, httpx.HTTPStatusError, HfHubHTTPError
_BROKEN_TRANSFERS = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    requests.exceptions.ContentDecodingError,
    httpx.NetworkError,
    httpx.TimeoutException,
    httpx.RemoteProtocolError,
    httpx.ProxyError,
    httpx.DecodingError,
)
_PERMANENT = OfflineModeIsEnabled, ssl.SSLCertVerificationError, UserError


def _is_transient(error: BaseException) -> bool:
    """Whether another try may succeed. The libraries wrap a failure in errors of their own, so its causes decide."""
    causes = list(_with_causes(error))
    if any(isinstance(cause, _PERMANENT) for cause in causes):
        return False
    for cause in causes:
        if isinstance(cause, _WITH_A_STATUS) and cause.response is not None:
            return cause.response.status_code in (408, 429) or cause.response.status_code >= 500
        if isinstance(cause, _BROKEN_TRANSFERS):
            return True
    # datasets reports a Hub that it cannot reach with Python's own error, and drops the cause.
    return isinstance(error, ConnectionError) and not is_offline_mode()


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and error not in seen:
        yield error
        seen.add(error)
        error = error.__cause__ or error.__context__


retried = tenacity.retry(
    retry=tenacity.retry_if_exception(_is_transient),
    stop=tenacity.stop_after_attempt(TRIES),
    wait=lambda state: FIRST_PAUSE_SECONDS * 2 ** (state.attempt_number - 1),
    before_sleep=lambda state: log.warning("try %d of %d failed; trying again", state.attempt_number, TRIES),
    reraise=True,
)


@retried
def from_url(url: str, path: Path) -> None:
    headers = {"User-Agent": USER_AGENT}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        response.raise_for_status()
        file.writelines(response.iter_content(1 << 20))


@retried
def from_drive(folder: str, name: str, path: Path) -> None:
    import gdown

    options = {"quiet": True, "use_cookies": False, "timeout": TIMEOUT_SECONDS}
    files = [file for file in gdown.download_folder(id=folder, skip_download=True, **options) if file.path == name]
    if not files:
        raise UserError(f"the folder holds no {name}")
    try:
        with path.open("wb") as file:
            gdown.download(id=files[0].id, output=file, **options)
    except gdown.DownloadError as error:  # gdown's name for a transfer that was cut off, among others
        raise requests.ConnectionError(error) from None


def verify(path: Path, checksum: str | None) -> None:
    if checksum and not matches(path, checksum):
        raise UserError(f"what arrived does not have the checksum {checksum}")


def cause(error: Exception) -> str:
    """Summarise an error in one line. The libraries' errors share no base class, and some run to a page."""
    text = " ".join(str(error).split())
    return text if isinstance(error, UserError) else f"{type(error).__name__}: {text[:200]}"
