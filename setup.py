import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (HERE / "geventpush/__init__.py").read_text())[0]

setup(
    name="geventpush",
    version=VERSION,
    description="A self-hosted push sender for phones and browsers, fed from your own database",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=find_packages(include=["geventpush", "geventpush.*"]),
    package_data={
        "geventpush": ["py.typed"],
        "geventpush.cli": ["templates/*.toml", "templates/deploy/*"],
        "geventpush.store": ["lua/*.lua"],
        "geventpush.web": ["static/*"],
    },
    entry_points={
        "console_scripts": ["geventpush = geventpush.__main__:main"],
        "geventpush.providers": [
            "apns = geventpush.providers.apns.provider:Apns",
            "fcm = geventpush.providers.fcm.provider:Fcm",
            "webpush = geventpush.providers.webpush.provider:Webpush",
            "huawei = geventpush.providers.huawei.provider:Huawei",
            "expo = geventpush.providers.expo.provider:Expo",
            "xiaomi = geventpush.providers.xiaomi.provider:Xiaomi",
            "harmony = geventpush.providers.harmony.provider:Harmony",
            "webhook = geventpush.providers.webhook:Webhook",
        ],
    },
    install_requires=[
        "APScheduler>=3.11,<4",  # version 4 is another API
        "certifi",
        "click>=8.2",
        "cronsim>=2.6",
        "cryptography>=43",
        "falcon>=4",
        "gevent>=25.5",
        "google-auth>=2.40",
        "Jinja2>=3.1.6",
        "langcodes>=3.5.1",  # earlier ones install a large package of names
        "msgspec>=0.19",
        "ngh2~=0.3.0",  # alpha: a minor version may change its API
        "prometheus-client>=0.20",
        "psutil>=6",
        "PyJWT>=2.10",
        "python-dateutil>=2.9",
        "redis[hiredis]>=8.2",
        "requests>=2.32",
        "rich>=13",
        "structlog>=25.5",
        "tzdata",  # for hosts without a zone database
        "tzlocal>=5",  # for Windows' names of zones
        "xxhash>=3.4",
    ],
    extras_require={
        "mysql": ["PyMySQL>=1.2"],  # earlier ones drop TLS if the server offers none
        "postgresql": ["psycopg[binary]>=3.2"],
        "supervisor": ["supervisor>=4.2.5"],
    },
)
