import pytest

from aedstream.urls import parse_url, redact


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:secret@cam/",
        "rtsp://cam/?password=secret",
        "rtsp://cam/user=me&password=secret.sdp",
    ],
)
def test_a_shown_url_has_no_password(url):
    assert redact(parse_url(url, "rtsp")) == "rtsp://cam/"
