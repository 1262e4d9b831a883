"""Takes the screenshots in this folder again: `python docs/images/screenshots.py`. Needs Debian's chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

HERE = Path(__file__).parent


def open_report(page: Page, fault: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["check", f"faulty/{fault}", "--seed", "1", "--max-calls", "3000", "--out", "out"]
        subprocess.run([sys.executable, "-m", "memconform", *arguments], cwd=folder, stdout=subprocess.DEVNULL)
        page.goto(Path(folder, "out", "report.html").as_uri())


with sync_playwright() as driver:
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
    page = browser.new_page(viewport={"width": 1080, "height": 1330}, device_scale_factor=1.5)
    open_report(page, "replay-resurrects")
    page.screenshot(path=HERE / "report.png")
    open_report(page, "check-then-write")
    page.locator(".finding").first.screenshot(path=HERE / "race.png")
