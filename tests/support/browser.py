"""Uses the console in Chromium, as a person does."""

import re
from contextlib import contextmanager

from selenium.common import JavascriptException, TimeoutException
from selenium.webdriver import ActionChains, Keys
from selenium_axe_python import Axe

from tests.support.waiting import eventually

HTML = "<img src=x onerror=\"document.title='run'\"><b>bold</b>"
PHONE = 320

_HELPERS = """
    const textOf = (selector) => document.querySelector(selector)?.innerText ?? "";
    const find = (name) => {
        const within = document.querySelector("dialog[open]") ?? document;
        const isNamed = (each) => [each, ...(each.labels ?? [])].some(
            (part) => part.innerText?.trim() === name || part.ariaLabel === name);
        return [...within.querySelectorAll("a, button, input, select, textarea, summary")].find(
            (each) => isNamed(each) && each.checkVisibility() && !each.disabled
                && each.ariaDisabled !== "true");
    };
    // Looks again whenever the page changes, for up to a second.
    const until = (look) => look() || new Promise((resolve) => {
        const end = () => resolve(look(), watcher.disconnect(), clearTimeout(timer));
        const watcher = new MutationObserver(() => look() && end());
        const timer = setTimeout(end, 1000);
        watcher.observe(
            document, {subtree: true, childList: true, attributes: true, characterData: true});
    });
"""
_NEW_TEXT = """
    const [selector, old] = arguments;
    await until(() => textOf(selector) !== old);
    return textOf(selector);
"""
# The page may move under the pointer, as when an error appears. Such a click must do nothing.
_AIM_AT = """
    const control = await until(() => find(arguments[0]));
    if (!control?.isConnected) return null;
    control.scrollIntoView({block: "center"});
    const {left, top, width, height} = control.getClientRects()[0];
    const [x, y] = [left + width / 2, top + height / 2];
    if (!control.contains(document.elementFromPoint(x, y))) return null;
    window.aim?.abort();
    window.aim = new AbortController();
    addEventListener("click", (event) => {
        if (control.contains(event.target) && control.ariaDisabled !== "true") return aim.abort();
        event.preventDefault();
        event.stopPropagation();
    }, {capture: true, signal: aim.signal});
    return {x, y};
"""
_PASTE = """
    const control = await until(() => find(arguments[0]));
    if (control) control.value = arguments[1];
    return control?.dispatchEvent(new Event("input"));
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
# Of a long list's items that differ only in their words, axe gets the first three.
_FAULTS = """
    const shapeOf = (item) => [item, ...item.querySelectorAll("*")].map(
        (each) => [each.tagName, each.classList, each.getAttributeNames(), !each.textContent]);
    const exclude = [...document.querySelectorAll("tbody, select")].flatMap((list) =>
        Object.values(Object.groupBy(list.children, shapeOf)).flatMap((alike) => alike.slice(3)));
    const rules = {"target-size": {enabled: true}};
    const {violations} = await axe.run(
        {exclude}, {resultTypes: ["violations"], preload: false, rules});
    const faults = violations.flatMap(
        ({id, nodes}) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
    if (document.documentElement.scrollWidth > innerWidth) faults.push("It overflows.");
    return faults;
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
        self.paste("Your key", key)
        self.press(Keys.ENTER)
        self.wait_for("#link", "Live")

    def text(self, selector="main"):
        return self.run("return document.querySelector(arguments[0])?.innerText", selector) or ""

    def wait_for(self, selector, pattern):
        return self._wait_for_text(
            selector, lambda text: re.search(pattern, text, re.DOTALL), f"no {pattern!r}"
        )

    def wait_until_gone(self, selector):
        self._wait_for_text(selector, lambda text: not text, "still some text")

    @contextmanager
    def holding_back(self, method):
        """The page's requests with that method wait until the block ends."""
        self.run(_HOLD_BACK, method)
        yield
        self.run("release()")

    def wait_until_held(self):
        eventually(lambda: self.run("return isHeld"))

    def has(self, name):
        return self.run(f"{_HELPERS} return Boolean(find(arguments[0]))", name)

    def control(self, name):
        """Waits until it is there and enabled."""
        return self._wait_for_control("return until(() => find(arguments[0]))", name)

    def click(self, name):
        def hit():
            mouse = self._wait_for_control(_AIM_AT, name) | {"button": "left", "clickCount": 1}
            for kind in ("mousePressed", "mouseReleased"):
                self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", mouse | {"type": kind})
            return self.run("return window.aim?.signal.aborted ?? true")

        eventually(hit, explain=lambda: f"no click reaches {name!r}")

    def type(self, name, *keys):
        """Replaces what the control holds."""
        self.control(name).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE, *keys)

    def paste(self, name, text):
        """Quicker than typing, and the same in every locale for a date."""
        self._wait_for_control(_PASTE, name, text)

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
            if self.run(_FAULTS):
                # A passing word may cover a control for some seconds. Only a lasting fault counts.
                self.wait_until_gone(".toasts")
                eventually(lambda: not self.run(_FAULTS), explain=lambda: self.run(_FAULTS))
        assert not self.has_markup()

    def _watch(self, script, *arguments):
        """Waiting in the page costs far less than asking it often. None if the page is replaced."""
        try:
            return self.run(_HELPERS + script, *arguments)
        except (JavascriptException, TimeoutException) as error:
            if isinstance(error, JavascriptException) and "unloaded" not in error.msg:
                raise
            return None

    def _wait_for_control(self, script, name, *more):
        return eventually(
            lambda: self._watch(script, name, *more),
            explain=lambda: f"no control {name!r} within reach: {self.text('body')}",
        )

    def _wait_for_text(self, selector, test, complaint):
        text = None

        def look():
            nonlocal text
            text = self._watch(_NEW_TEXT, selector, text)
            return text is not None and test(text)

        return eventually(look, explain=lambda: f"{complaint} in {selector}: {self.text('body')}")
