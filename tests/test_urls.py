import pytest

from aedstream import AedstreamError
from aedstream.urls import parse_url, redact


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:SECRET@cam:7441/",
        "rtsp://me:pa@SECRET@cam:7441",
        "rtsp://cam:7441/?password=SECRET",
        "rtsp://cam:7441/user=me&password=SECRET.sdp",
        "rtsp://cam:7441/SECRET",
        "rtsp://cam:7441#SECRET",
    ],
)
def test_a_shown_url_is_only_its_scheme_host_and_port(url):
    assert redact(parse_url(url, "rtsp")) == "rtsp://cam:7441"


@pytest.mark.parametrize("mark", "#/?")
@pytest.mark.parametrize("login", ["me:pa@SECRET", "me:SECRET", "SECRET:1234"])
def test_part_of_a_login_never_passes_for_the_host(login, mark):
    with pytest.raises(AedstreamError, match="%23") as caught:
        parse_url(f"rtsp://{login}{mark}x@cam/", "rtsp")
    assert "SECRET" not in str(caught.value)
