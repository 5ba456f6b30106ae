import re
from html.parser import HTMLParser

import pytest

from voice_eval_pipeline_tests.reports.crowded import PAGES
from voice_eval_pipeline_tests.reports.samples import HOSTILE


class Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))


@pytest.mark.parametrize("page_of", PAGES)
def test_a_users_text_adds_no_markup_and_nothing_is_loaded(page_of):
    page = page_of(HOSTILE, 100)
    assert "&lt;script&gt;" in page
    assert not any(unsafe in page for unsafe in ("<script", "\x00", "\ud800", "\u202e", "url(", "@import"))
    for tag, attributes in Elements(page).found:
        assert tag not in ("script", "link", "img", "iframe", "object")
        assert "src" not in attributes and re.fullmatch(r"#\w*|[\w.%-]+\.html", attributes.get("href", "#"))


@pytest.mark.parametrize("page_of", PAGES)
def test_a_page_stays_under_2_mb_and_says_what_it_left_out(page_of):
    # A quotation mark takes five bytes once it is escaped.
    full, fuller = (page_of('"' * 1000, size).encode() for size in (3000, 4000))
    assert len(fuller) < 2_000_000 and b"has the rest" in fuller
    # No list grows any more. A single further name would take 400 bytes.
    assert len(fuller) - len(full) < 400
