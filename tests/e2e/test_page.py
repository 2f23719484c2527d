"""The page at /, in headless Chromium. CARPOOL_SCREENSHOTS names a folder for pictures of it."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from doors import Write
from harness.support import wait_until
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

MARKUP = "<img src=x onerror=alert(1)>"
SCHEMA = f"""
CREATE TABLE prices (id bigint PRIMARY KEY, price numeric, details json, note text DEFAULT 'new');
CREATE TABLE notes (name text PRIMARY KEY, "{MARKUP}" text);
CREATE TABLE gate ();
CREATE FUNCTION pass_gate() RETURNS bigint LANGUAGE plpgsql
    AS 'BEGIN RETURN (SELECT count(*) FROM gate); END';
"""
CONFIG = """
pipelines:
  prices: {table: prices, cache: {invalidate: ttl}}
  notes: {table: notes}
  determinant: {plugin: determinant.so, jobs: {max_running: 1}}
  gated:  # looks like the determinant, and runs when the test lets it
    params: {matrix: json}
    query: SELECT n, NULL::numeric AS determinant, -1 AS sign, 1000.0 + pass_gate() AS log_abs
           FROM batch
    jobs: {max_running: 1}
"""
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium, "chromium is not on the PATH"
    assert driver, "chromedriver is not on the PATH"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    with webdriver.Chrome(service=Service(driver), options=options) as browser:
        yield browser


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, server, pipeline="", width=1280, scheme="light"):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.use_scheme(scheme)
        self.browser.get(f"http://{server.http}/#{pipeline}")
        wait_until(lambda: self.text("#health") != "Connecting", "the first answer")

    def use_scheme(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def evaluate(self, expression, *arguments):
        return self.browser.execute_script(f"return {expression}", *arguments)

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.evaluate(
            "[...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def wait_for(self, selector, text):
        wait_until(lambda: text in self.text(selector), f"{text!r} in {selector}")

    def type(self, selector, text):
        """Replaces what is there, in one go as a paste does."""
        self.evaluate(
            "(e => [e.focus(), e.select()])(document.querySelector(arguments[0]))", selector
        )
        self.browser.execute_cdp_cmd("Input.insertText", {"text": text})

    def enter(self, selector, text):
        self.type(selector, text)
        self.press(Keys.ENTER)

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def attempt(self, action, *values):
        """Fills in the form's first fields, and gives the answer that is shown."""
        change = "[e.value = arguments[0], e.dispatchEvent(new Event('change'))]"
        self.evaluate(f"(e => {change})(document.querySelector('#action'))", action)
        for index, value in enumerate(values):
            self.type(f"#input-{index}", value)
        self.press(Keys.ENTER)
        return wait_until(lambda: self.text("#answer"), "the answer")

    def photograph(self, name):
        if folder := os.environ.get("CARPOOL_SCREENSHOTS"):
            self.browser.save_screenshot(str(Path(folder) / f"{name}.png"))


@pytest.fixture
def page(browser):
    """Fails the test on a script's error or a breach of the security policy."""
    yield Page(browser)
    complaints = [entry for entry in browser.get_log("browser") if entry["source"] != "network"]
    browser.get("about:blank")
    assert not [entry for entry in complaints if entry["level"] == "SEVERE"]


def test_the_numbers_and_plots_follow_the_traffic(page, start_server, connect):
    fresh = start_server("pipelines: {prices: {table: prices, cache: {invalidate: ttl}}}")
    door = connect(fresh)
    page.open(fresh)
    blank = page.evaluate("document.querySelector('.plot canvas').toDataURL()")
    door.update("prices", [Write({"id": key}) for key in range(100)])
    for _ in range(4):
        door.get("prices", 1)
    page.wait_for("#totals", "Items answered104")
    page.wait_for("#totals", "Cache hit rate75%")
    assert page.texts("#totals dd") == ["104", "99", "50.5", "75%"]

    def plots_show_values():
        door.query("prices", [1, 1000])
        door.update("prices", [Write({"id": key}) for key in range(2, 12)])
        return page.texts(".legend b")[2:4] == ["1", "10"]

    wait_until(plots_show_values, "the mean batch sizes")
    assert len(page.texts(".plot")) == 6
    assert page.evaluate("document.querySelector('.plot canvas').toDataURL()") != blank
    loaded = page.evaluate("performance.getEntriesByType('resource').map(e => e.name)")
    assert all(address.startswith(f"http://{fresh.http}/") for address in loaded)
    page.photograph("plots")
    fresh.stop()
    page.wait_for("#notice", "does not answer")


def test_the_form_writes_and_reads_with_every_digit(page, server, db):
    key, price = "9007199254740993", "12345678901234567890.10"
    page.open(server, "prices")
    assert page.attempt("upsert", key, price, '{"count": 9007199254740995}') == "204 OK"
    assert db.value(f"SELECT price::text FROM prices WHERE id = {key}") == price
    shown = page.attempt("read", key)
    for line in (f'"id": {key},', f'"price": {price},', '"count": 9007199254740995', '"new"'):
        assert line in shown
    page.photograph("form")
    assert page.attempt("read", "seven").startswith("400 INVALID")
    assert page.attempt("delete", key) == "204 OK"
    assert page.attempt("read", key).startswith("404 NOT_FOUND")


def test_users_text_stays_text(page, server):
    page.open(server, "notes")
    for key in (f"</pre>{MARKUP}?#%", ".."):
        assert page.attempt("upsert", key, "{[, 1: ]}") == "204 OK"
        shown = page.attempt("read", key)
        assert f'"name": "{key}"' in shown
        assert f'"{MARKUP}": "{{[, 1: ]}}"' in shown
        assert not page.texts("main img")


def test_the_keyboard_alone_chooses_a_pipeline_and_writes(page, server, db):
    page.open(server)
    page.press(Keys.TAB * 4, Keys.ENTER)
    page.wait_for("#name", "notes")
    page.press(Keys.TAB * 3, Keys.ARROW_DOWN, Keys.TAB, "typed", Keys.TAB, Keys.SPACE)
    page.press(Keys.TAB, Keys.ENTER)
    page.wait_for("#answer", "204 OK")
    assert f'{{"name":"typed","{MARKUP}":null}}' in page.text("#exchange")
    assert db.value("SELECT count(*) FROM notes WHERE name = 'typed'") == 1


def test_a_narrow_screen_never_scrolls_sideways_and_dark_is_dark(page, server):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    page.open(server, "notes", width=320, scheme="dark")
    page.attempt("upsert", "long" * 50)
    root = "document.documentElement"
    assert page.evaluate(f"{root}.scrollWidth") == page.evaluate(f"{root}.clientWidth")
    page.photograph("narrow")
    assert brightness() < 64
    page.use_scheme("light")
    assert brightness() > 192


def test_a_token_opens_only_its_own_pipelines(page, start_server, tmp_path):
    (tmp_path / "token").write_text("the-token-of-the-guest")
    access = f"access: [{{name: guest, token_file: {tmp_path}/token, read: [notes]}}]\n"
    page.open(start_server(access + "pipelines: {prices: {table: prices}, notes: {table: notes}}"))
    assert (page.text("#health"), page.texts("nav a")) == ("Needs a token", [])
    page.enter("#token", "the-token-of-the-guest")
    page.wait_for("#health", "Live")
    assert page.texts("nav a span") == ["notes"]
    assert page.attempt("upsert", "refused").startswith("403 DENIED")
    page.enter("#token", "wrong")
    page.wait_for("#notice", "the token is not known")
    assert not page.find("#pipeline").is_displayed()


def test_a_random_matrix_gets_its_determinant(page, server):
    page.open(server, "determinant")
    page.enter("#matrix-size", "1")
    page.wait_for("#tickets", "determinant = ")
    assert float(page.text("#tickets [role=status]").split(" = ")[1]) in range(-9, 10)


def test_a_bar_fills_as_its_job_moves_up_and_cancel_frees_a_place(page, server, db):
    def wait_for_states(*states):
        wait_until(lambda: page.texts("#tickets [role=status]") == list(states), str(states))
        return page.evaluate("document.querySelector('#tickets li:last-child progress').position")

    page.open(server, "gated")
    page.type("#matrix-size", "2")
    with db.holding("LOCK TABLE gate"):
        page.enter("#matrix-count", "3")
        before = wait_for_states("running", "queued, next to run", "queued, 1 ahead")
        page.find("#tickets li:nth-child(2) button").click()
        after = wait_for_states("running", "cancelled", "queued, next to run")
        page.photograph("queue")
    beyond_a_double = "determinant ≈ -1.970071e434"
    assert before < after < wait_for_states(beyond_a_double, "cancelled", beyond_a_double) == 1


def test_the_form_offers_every_operation(server, connect):
    door = connect(server, "http")
    parameters = door.request("GET", "/openapi.json").json()["components"]["parameters"]
    script = door.request("GET", "/_/page/try.js").body.decode()
    offered = json.loads(re.search(r"const OPS = (\[.*?\]);", script, re.DOTALL)[1])
    assert offered == parameters["Op"]["schema"]["enum"]
