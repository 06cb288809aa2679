"""Makes docs/page.jpg. After make browser-check, run it with .deps/clients and PYTHONPATH=tests."""

from playwright.sync_api import expect
from visitor import Visit, chromium

from support.daemon import REPOSITORY, Daemon

if __name__ == "__main__":
    with Daemon() as daemon, chromium() as browser:
        visit = Visit(browser, daemon.url, viewport={"width": 1280, "height": 702})
        visit.settle()
        visit.page.get_by_role("button", name="astronaut").click()
        visit.page.get_by_role("button", name="Turned copy").click()
        expect(visit["#summary"]).to_contain_text("matches")
        visit.settle()
        visit.page.mouse.move(0, 0)
        path = REPOSITORY / "docs" / "page.jpg"
        visit.page.screenshot(path=path, quality=86, animations="disabled")
        visit.close()
