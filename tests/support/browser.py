"""Uses the console in Chromium, as a person does."""

import re
from contextlib import contextmanager

from selenium.common import ElementClickInterceptedException, StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium_axe_python import Axe

from tests.support.waiting import eventually

HTML = "<img src=x onerror=\"document.title='run'\"><b>bold</b>"
PHONE = 320

_FIND_CONTROL = """
    const [name] = arguments;
    const within = document.querySelector("dialog[open]") ?? document;
    const isNamed = (each) => [each, ...(each.labels ?? [])].some(
        (part) => part.innerText?.trim() === name || part.ariaLabel === name);
    return [...within.querySelectorAll("a, button, input, select, textarea, summary")].find(
        (each) => isNamed(each) && each.checkVisibility() && !each.disabled
            && each.ariaDisabled !== "true");
"""
# The page may move under the pointer, as when an error appears. Such a click must do nothing.
_AIM_AT = """
    const [control] = arguments;
    control.scrollIntoView({block: "center"});
    window.aim?.abort();
    window.aim = new AbortController();
    addEventListener("click", (event) => {
        if (control.contains(event.target) && control.ariaDisabled !== "true") return aim.abort();
        event.preventDefault();
        event.stopPropagation();
    }, {capture: true, signal: aim.signal});
"""
_HOLD_BACK = """
    const [method] = arguments;
    const send = fetch;
    const released = new Promise((resolve) => (window.release = () => resolve(fetch = send)));
    window.isHeld = false;
    window.fetch = async (url, options) => {
        if (options.method === method) {
            isHeld = true;
            await released;
        }
        return send(url, options);
    };
"""
_RUN_AXE = """
    const done = arguments[0];
    axe.run({resultTypes: ["violations"], rules: {"target-size": {enabled: true}}}).then(
        ({violations}) => done(violations.flatMap(
            ({id, nodes}) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`))));
"""


class Browser:
    """Controls are found by their text or label, and everything else by a CSS selector."""

    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def open(self, url, width=1200, *, is_dark=False):
        self.look(width, is_dark=is_dark)
        self.driver.get(url)

    def look(self, width, height=800, *, is_dark=False):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        scheme = {"name": "prefers-color-scheme", "value": "dark" if is_dark else "light"}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})

    def go(self, address):
        """Open another screen, such as `#/users`, without loading the page again."""
        self.run("location.hash = arguments[0]", address)

    def sign_in(self, key):
        self.type("Your key", key, Keys.ENTER)
        self.wait_for("#link", "Live")

    def text(self, selector="main"):
        return self.run("return document.querySelector(arguments[0])?.innerText", selector) or ""

    def wait_for(self, selector, pattern):
        return eventually(
            lambda: re.search(pattern, self.text(selector), re.DOTALL),
            explain=lambda: f"no {pattern!r} in {selector}: {self.text('body')}",
        )

    def wait_until_gone(self, selector):
        eventually(lambda: not self.text(selector), explain=lambda: self.text(selector))

    @contextmanager
    def holding_back(self, method):
        """The page's requests with that method wait until the block ends."""
        self.run(_HOLD_BACK, method)
        yield
        self.run("release()")

    def wait_until_held(self):
        eventually(lambda: self.run("return isHeld"))

    def has(self, name):
        return bool(self.run(_FIND_CONTROL, name))

    def control(self, name):
        """Waits until it is there and enabled."""
        return eventually(
            lambda: self.run(_FIND_CONTROL, name),
            explain=lambda: f"no control {name!r}: {self.text('body')}",
        )

    def click(self, name):
        def hit():
            try:
                self.run(_AIM_AT, control := self.control(name))
                control.click()
            except (ElementClickInterceptedException, StaleElementReferenceException):
                return False
            return self.run("return window.aim?.signal.aborted ?? true")

        eventually(hit, explain=lambda: f"no click reaches {name!r}")

    def type(self, name, *keys):
        """Replaces what the control holds."""
        self.control(name).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE, *keys)

    def paste(self, name, text):
        """Quicker than typing, and the same in every locale for a date."""
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        self.run(script, self.control(name), text)

    def holds(self, name):
        return self.control(name).get_property("value")

    def has_markup(self):
        """Whether `HTML` has become elements anywhere."""
        return self.run("return Boolean(document.querySelector('b, img[src=x]'))")

    def choose(self, name, option):
        self.control(name).find_element("xpath", f".//option[.='{option}']").click()

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def focused(self):
        return self.run("const on = document.activeElement; return on.id || on.innerText")

    def tab_to(self, name):
        for _ in range(60):
            self.press(Keys.TAB)
            if self.focused().startswith(name):
                return
        raise AssertionError(f"Tab never reaches {name}")

    def check_access(self):
        """Asserts that axe finds nothing and nothing overflows, light and wide, dark and narrow."""
        if not self.run("return 'axe' in window"):
            Axe(self.driver).inject()
        for width, is_dark in ((PHONE, True), (1200, False)):
            self.look(width, is_dark=is_dark)
            # A passing word may cover a control for some seconds, so only a lasting fault counts.
            eventually(lambda: not self._faults(), explain=lambda: "\n".join(self._faults()))
        assert not self.has_markup()

    def _faults(self):
        is_too_wide = self.run("return document.documentElement.scrollWidth > innerWidth")
        return self.driver.execute_async_script(_RUN_AXE) + ["It overflows."] * is_too_wide
