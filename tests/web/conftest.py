import pytest
from selenium import webdriver

from tests.support.browser import Browser
from tests.support.servers import find_program
from tests.support.waiting import PATIENCE_S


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
        driver.set_script_timeout(2 * PATIENCE_S)
        yield driver


@pytest.fixture
def browser(chromium):
    yield Browser(chromium)
    chromium.delete_network_conditions()
    # A later daemon may get the same port, and with it what was typed here.
    chromium.execute_script("try { localStorage.clear() } catch {}")
    chromium.get("about:blank")
    chromium.execute_cdp_cmd("Network.clearBrowserCookies", {})
    assert not [line for line in chromium.get_log("browser") if line["source"] != "network"]
