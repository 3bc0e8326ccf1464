"""What every view must be, in every state: accessible, easy to touch, and never cut off."""

from axe_playwright_python.sync_playwright import Axe

PHONE = {"width": 390, "height": 780}
DESKTOP = {"width": 1280, "height": 800}
_FLAWS = """() => {
  const flaws = [];
  const describe = (node) => node.outerHTML.replace(/<!--.*?-->|\\s+/g, " ").slice(0, 150);
  const root = document.querySelector("dialog[open]") ?? document;
  const controls = "a[href], button, input, select, summary, textarea, [tabindex='0']";
  for (const control of root.querySelectorAll(controls)) {
    if (!control.checkVisibility()) continue;
    const { width, height } = (control.closest("label.check") ?? control).getBoundingClientRect();
    if (Math.min(width, height) < 43.9) flaws.push(`under 44 px: ${describe(control)}`);
    if (control.tabIndex < 0) flaws.push(`not reached by Tab: ${describe(control)}`);
  }
  for (const node of document.body.querySelectorAll("*")) {
    if (!node.checkVisibility() || node.closest(".unseen, svg, select")) continue;
    const { left, right } = node.getBoundingClientRect();
    const overflows = node.clientWidth && node.scrollWidth > node.clientWidth + 1;
    const isCut = left < -1 || right > innerWidth + 1 || (overflows && !node.matches("input"));
    if (isCut) flaws.push(`cut off: ${describe(node)}`);
  }
  return flaws;
}"""


def assert_usable(page):
    """On a phone in the light, and on a desktop in the dark."""
    size_before = page.viewport_size
    for size, scheme in ((DESKTOP, "dark"), (PHONE, "light")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(_FLAWS) == []
        results = Axe().run(page)
        impacts = {violation["impact"] for violation in results.response["violations"]}
        assert not impacts & {"serious", "critical"}, results.generate_report()
    page.set_viewport_size(size_before)


def tab_to(page, control):
    """Reach a control with the keyboard alone."""
    control.wait_for()
    for _ in range(200):
        page.keyboard.press("Tab")
        if control.evaluate("node => node === document.activeElement"):
            return
    raise AssertionError("Tab never reaches it")
