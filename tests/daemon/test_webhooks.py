"""The daemon as a process, with real receivers of webhooks."""

from tests.daemon.hook import Hook
from tests.helpers import wait_for


def test_a_webhook_is_retried_and_one_that_hangs_delays_nothing(fed, tmp_path):
    with Hook([200, 503]) as flaky, Hook([None] * 9) as hung, Hook([404] * 9) as gone:
        login = flaky.url.replace("//", "//me:p%40ss@")
        (tmp_path / "a.toml").write_text(
            f'webhooks = [{{url = "{login}"}}, {{url = "{hung.url}"}}, {{url = "{gone.url}"}}]\n'
            "rules.siren.hold_s = 0"
        )
        hall = fed("--config", tmp_path / "a.toml")
        hall.start_siren()
        hall.stop_siren()
        wait_for(lambda: "off" in states(flaky) and "off" in states(gone))
        hall.subscriber.until(dropped_messages=lambda drops: drops["webhook 3"] >= 3)
    assert flaky.accepted[0]["state"] == "listening"
    assert len(flaky.posts) == len(flaky.accepted) + 1
    assert [body["state"] for body in flaky.accepted if body["label"]] == ["on", "off"]
    headers, body = flaky.posts[states(flaky).index("off")]
    assert (headers["Authorization"], body["event"]["phase"]) == ("Basic bWU6cEBzcw==", "end")
    assert [body["state"] for _, body in gone.posts if body["label"]] == ["on", "off"]


def states(hook):
    return [body["state"] for _, body in hook.posts]
