"""Which translation a device gets, for locales as devices report them."""

import subprocess
import sys

import pytest

from geventpush.model.message import Message, Translation
from geventpush.model.personal import personal_message


def texts_for(cell, languages):
    message = personal_message(Message("default", "default", languages=languages))
    return [fill.decode() for fill in message.fills(message.language_of(cell), [])]


@pytest.mark.parametrize(
    ("tags", "cases"),
    [
        (
            "zh-Hans zh-Hant",
            {
                "zh-Hans": "zh zh_CN zh-SG zh-Hans-US zh-Hans-HK zh_CN_#Hans zh-CHS cmn",
                "zh-Hant": "zh-HK zh_TW zh_TW_#Hant zh-Hant_CN zh__#Hant zh-rTW zh-CHT zh-yue-HK",
                "default": "yue ja",
            },
        ),
        ("zh zh-TW", {"zh-TW": "zh-Hant-TW zh-Hant zh-HK", "zh": "zh-CN zh-Hans-TW"}),
        ("zh", {"zh": "zh-CN zh-Hans", "default": "zh-TW zh-Hant"}),
        ("zh-CN zh-HK", {"zh-CN": "zh zh-SG", "zh-HK": "zh-MO zh-TW"}),
        ("he id fil de", {"he": "iw iw_IL", "id": "in in_ID", "fil": "tl", "de": "deu"}),
        ("iw in", {"iw": "he-IL", "in": "id"}),
        ("nb", {"nb": "no no_NO nb-NO", "default": "nn da sv"}),
        ("no", {"no": "nb-NO no_NO_NY"}),
        ("no nb", {"no": "no-NO", "nb": "nb-NO"}),
        (
            "sr sr-Latn",
            {"sr-Latn": "sr_RS_#Latn sr_RS.UTF-8@latin sr-ME", "sr": "sr_RS sr-Cyrl-ME"},
        ),
        ("sr hr hi ru es de", {"default": "bs uk be kk ca gl gsw lb"}),
        ("sr hi uz", {"sr": "sr-Latn sr_RS_#Latn sr-ME", "hi": "hi-Latn", "default": "uz-Cyrl"}),
        ("en", {"en": "en_US_POSIX en-US@calendar=japanese en-US-u-rg-gbzzzz en_GB_#u-fw-mon"}),
        ("de", {"de": "de-DE,de;q=0.9 de_CH.UTF-8 de-DE-1996", "default": "en-US,de;q=0.5"}),
        ("es es-419", {"es-419": "es-419 es-MX es_AR es-US", "es": "es es-ES"}),
        ("es-ES es-MX", {"es-MX": "es-419 es-AR", "es-ES": "es"}),
        ("pt-BR pt-PT", {"pt-BR": "pt_BR pt", "pt-PT": "pt-AO"}),
        ("de-DE pt-BR", {"de-DE": "de de-AT", "pt-BR": "pt-PT"}),
        ("en-GB de-CH", {"en-GB": "en-AU en-UK", "default": "en en-US de-DE de-AT"}),
        ("en en-GB", {"en": "en-AU en-US", "en-GB": "en_GB"}),
        ("de de-formal", {"de": "de-DE", "de-formal": "de-formal de_DE_formal"}),
        ("ur english", {"ur": "ur-Aran-PK", "english": "English english-us"}),
        ("en", {"default": "und C POSIX * - # x-foo 42 日本語"}),
    ],
)
def test_a_device_gets_the_nearest_text_in_its_own_language_and_script(tags, cases):
    languages = {tag: Translation(tag) for tag in tags.split()}
    expected = {cell: tag for tag, cells in cases.items() for cell in cells.split()}
    assert {cell: texts_for(cell, languages)[0] for cell in expected} == expected


def test_a_missing_title_comes_from_a_wider_text_in_the_same_script():
    languages = {
        "zh": Translation("zh", "zh"),
        "zh-TW": Translation(body="tw"),
        "es": Translation("es", "es"),
        "es-MX": Translation(body="mx"),
        "en": Translation(),
        "en-US": Translation("us", "us"),
    }
    assert texts_for("zh-TW", languages) == ["default", "tw"]
    assert texts_for("es-MX", languages) == ["es", "mx"]
    assert texts_for("en-GB", languages) == ["default", "default"]


def test_the_data_is_loaded_only_for_a_message_with_languages():
    program = (
        "import sys; from geventpush.model.personal import Message, personal_message;"
        "personal_message(Message('{{ name }}')); sys.exit('langcodes' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
