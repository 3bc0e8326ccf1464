import resource
import shutil
from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.helpers import PROJECT, wait_for
from tests.web.usability import DESKTOP, assert_usable, tab_to

# Each request is slow, and a change is slower than what follows it.
SLOW_NETWORK = """
const fetchNow = fetch;
fetch = async (path, options) => {
  const pause = () => new Promise((resolve) => setTimeout(resolve, options?.body ? 80 : 20));
  await pause();
  const response = await fetchNow(path, options);
  await pause();
  return response;
};
"""


def source_of(hall):
    return hall.ask("/api/sources")[1]["sources"][0]


def test_every_change_is_kept_and_every_tab_follows(served, open_page):
    hall = served("--sensitivity", "cough=0.8", store=False, model=None)
    phone = open_page(f"{hall.url}/#settings", script=SLOW_NETWORK)
    desktop = open_page(f"{hall.url}/#settings", DESKTOP)
    expect(phone.get_by_text("No audio is saved")).to_be_visible()

    tab_to(phone, phone.get_by_role("button", name="Crying baby: Normal"))
    phone.keyboard.press("Enter")
    phone.keyboard.press("Tab")
    for key in ["ArrowRight"] * 7 + ["ArrowLeft"] * 2:
        phone.keyboard.press(key, delay=25)
    others = phone.get_by_label("Sensitivity of All other sounds")
    others.press("Home")
    phone.get_by_role("checkbox", name="Footsteps").press("Space")
    chosen = {"*": 0, "cough": 0.8, "baby_cry": 0.75}
    wait_for(lambda: "footsteps" in source_of(hall)["labels"])
    assert source_of(hall)["sensitivity"] == chosen
    expect(desktop.get_by_role("button", name="Crying baby: High")).to_be_visible()
    expect(desktop.get_by_text("Changed here", exact=True)).to_have_count(3)

    # Another tab's change does not take a slider from under a finger.
    others.hover()
    phone.mouse.down()
    wait_for(lambda: source_of(hall)["sensitivity"]["*"] == 0.5)
    desktop.get_by_label("Sensitivity of All other sounds").press("End")
    expect(phone.get_by_role("button", name="Knock: Very high")).to_be_visible()
    expect(others).to_have_value("0.5")
    phone.mouse.up()
    expect(others).to_have_value("1")

    smoke = phone.get_by_role("checkbox", name="Smoke alarm")
    smoke.click()
    phone.get_by_role("button", name="Cancel").click()
    expect(smoke).to_be_checked()
    smoke.click()
    assert_usable(phone)
    phone.get_by_role("button", name="Turn off").click()
    expect(desktop.locator("#warning-state.trouble")).to_contain_text("Smoke alarm")
    phone.get_by_role("button", name="Smoke alarm: Off").click()
    expect(phone.get_by_text("so it has no sensitivity")).to_be_visible()
    assert_usable(phone)

    hall.daemon.kill()
    hall.daemon.wait()
    hall = served("--sensitivity", "cough=0.8", store=False, model=None)
    assert source_of(hall)["sensitivity"] == chosen | {"*": 1}
    phone.get_by_role("button", name="Reset Smoke alarm").click()
    expect(desktop.get_by_text("Every warning is turned on")).to_be_visible()
    expect(phone.get_by_role("button", name="Smoke alarm: Fixed")).to_be_focused()
    desktop.get_by_role("button", name="Reset all", exact=True).click()
    desktop.get_by_role("dialog").get_by_role("button", name="Reset").click()
    expect(phone.get_by_text("Changed here", exact=True)).to_have_count(0)
    assert source_of(hall)["sensitivity"] == {"*": 0.5, "cough": 0.8}

    before = source_of(hall)["labels"]
    resource.prlimit(hall.daemon.pid, resource.RLIMIT_FSIZE, (0, 0))
    phone.get_by_role("checkbox", name="Knock").click()
    expect(phone.locator("#toast")).to_contain_text("Nothing was changed")
    expect(phone.get_by_role("checkbox", name="Knock")).to_be_checked()
    assert source_of(hall)["labels"] == before


def test_it_says_which_sources_lack_warnings_and_what_is_kept(
    served, open_page, siren_file, tmp_path
):
    store = shutil.copytree(PROJECT / "tests" / "released" / "store", tmp_path / "store")
    clips = list((store / "clips").iterdir())
    (store / "clips" / "mine.wav").write_bytes(b"mine")
    name = "<b>shed</b> & " + "w" * 60
    shed = f'[[sources]]\nname = "{name}"\ninput = "{siren_file}"\nlabels = ["knock"]'
    (tmp_path / "a.toml").write_text(f"store.max_days = 1e5\n{shed}")
    hall = served("--config", tmp_path / "a.toml")
    page = open_page(f"{hall.url}/#settings")

    page.get_by_role("combobox", name="Source").select_option("hall")
    expect(page.locator("#warning-state")).to_have_text(f"Some warnings are off in {name}.")
    page.get_by_role("combobox", name="Source").select_option(name)
    page.reload()
    expect(page.locator("#warning-state")).to_contain_text("listens for no warning at all")
    page.get_by_role("checkbox", name="Knock").click()
    expect(page.locator("#toast")).to_contain_text("must listen for something")
    expect(page.get_by_role("checkbox", name="Knock")).to_be_checked()

    kept = hall.ask("/api/kept")[1]
    n_bytes = sum(path.stat().st_size for path in clips)
    assert kept["store"]["live_clips"] == {"count": len(clips), "n_bytes": n_bytes}
    assert kept["store"]["other_files"] == {"count": 1, "n_bytes": 4}
    assert kept["store"]["without_clips"] == ["Speech"]
    assert str(tmp_path) not in str(kept)

    def number_of(title):
        return page.get_by_role("row", name=title).get_by_role("cell").first

    n_examples = len(list(store.glob("corrections/*/*.wav")))
    expect(number_of("Clips heard live")).to_have_text(str(len(clips)))
    expect(number_of("Examples")).to_have_text(str(n_examples))
    expect(number_of("Retrained")).to_have_text(str(len(list(store.glob("models/*/*.aed")))))
    oldest = datetime.fromisoformat(hall.ask("/api/events")[1]["events"][-1]["time"])
    oldest = oldest.astimezone(ZoneInfo("Asia/Kolkata"))
    expect(page.get_by_text(f"oldest event is from {oldest.day} {oldest:%B %Y}")).to_be_visible()
    assert_usable(page)

    page.get_by_role("button", name="Delete all history").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"{len(clips)} clips and {n_examples} ex")
    assert all(path.exists() for path in clips)
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_text("No event is kept.")).to_be_visible()
    expect(number_of("Examples")).to_have_text("0")
    assert [path.name for path in store.rglob("*.wav")] == ["mine.wav"]
