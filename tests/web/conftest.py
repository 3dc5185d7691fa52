import pytest
from selenium import webdriver

from tests.support.browser import Browser
from tests.support.servers import find_program


@pytest.fixture(scope="session")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = find_program("chromium", "chromium-browser")
    for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "no-proxy-server"):
        options.add_argument(f"--{flag}")
    # So that nothing of the browser's own can leave the host.
    options.add_argument(
        "--host-resolver-rules=MAP other.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    )
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(find_program("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def browser(chromium):
    yield Browser(chromium)
    chromium.get("about:blank")
    chromium.execute_cdp_cmd("Network.clearBrowserCookies", {})
    assert not [line for line in chromium.get_log("browser") if line["source"] != "network"]
