"""The console's page in a real browser."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.console.support import until

QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
# Headless Chromium has no hidden tabs, so the page is told that it is one.
HIDE = """hidden => {
  Object.defineProperty(document, 'hidden', {value: hidden, configurable: true});
  document.dispatchEvent(new Event('visibilitychange', {bubbles: true}));
}"""
# Keeps the newest status as `heard`, and loses the pictures on their way while `blind` is set.
TAP = """window.WebSocket = class extends WebSocket {
  constructor(url) {
    super(url);
    this.addEventListener('message', (event) => {
      if (typeof event.data !== 'string') return window.blind && event.stopImmediatePropagation();
      if (event.data.startsWith('{"time"')) window.heard = JSON.parse(event.data);
    });
  }
}"""
CURRENT = """async () => {
  const {link, cameraNames, pictureAge} = await import('./link.js');
  return cameraNames().every((name) => pictureAge(name) < link.hello.late / 2);
}"""


def chromium_path():
    return os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")


@contextmanager
def chromium():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(), args=QUIET.split())


@contextmanager
def opened(browser, url, size=(1366, 800), touch=False):
    """A page that shows its pictures. Any error in its script, or any dialog, fails the test."""
    viewport, problems = {"width": size[0], "height": size[1]}, []
    with browser.new_context(viewport=viewport, has_touch=touch, is_mobile=touch) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.add_init_script(TAP)
        page.goto(url)
        expect(page.locator("#stage figure:not(.stale) canvas[width]")).to_be_visible()
        yield page
        shoot(page, "last")
        assert not problems


def heard(page):
    return page.evaluate("heard")


def shoot(page, name, **options):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), **options)


def caught_up(page):
    """The page, once it shows current pictures. An order that is given on older ones moves nothing."""
    since = heard(page)["time"]
    until(lambda: heard(page)["time"] > since + 0.2 and page.evaluate(CURRENT))
    return page
