"""The daemon as a process, with real receivers of webhooks."""

from tests.daemon.hook import Hook
from tests.helpers import wait_for


def test_a_webhook_is_retried_and_one_that_hangs_delays_nothing(fed, tmp_path):
    with Hook([503]) as flaky, Hook([None] * 9) as hung, Hook([404] * 9) as gone:
        login = flaky.url.replace("//", "//me:p%40ss@")
        (tmp_path / "a.toml").write_text(
            f'webhooks = [{{url = "{login}"}}, {{url = "{hung.url}"}}, {{url = "{gone.url}"}}]\n'
            "rules.siren.hold_s = 0"
        )
        hall = fed("--config", tmp_path / "a.toml")
        hall.start_siren()
        hall.stop_siren()
        wait_for(lambda: len(flaky.posts) == 3)
        hall.subscriber.until(dropped_messages=lambda drops: drops["webhook 3"] == 2)
    assert [body["state"] for _, body in flaky.posts] == ["on", "on", "off"]
    headers, body = flaky.posts[-1]
    assert (headers["Authorization"], body["event"]["phase"]) == ("Basic bWU6cEBzcw==", "end")
    assert len(gone.posts) == 2
