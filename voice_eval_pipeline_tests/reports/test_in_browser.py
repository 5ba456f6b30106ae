from collections import Counter

import pytest

from voice_eval_pipeline.metrics.figures import FLAGS, LATENCY_TITLES
from voice_eval_pipeline.records.result import TurnError
from voice_eval_pipeline.reports.pages.run import render_report
from voice_eval_pipeline_tests.reports.crowded import PAGES
from voice_eval_pipeline_tests.reports.samples import failed_turn, gate, report, turn

pytestmark = pytest.mark.browser
# Inside the margins.
A4_LANDSCAPE_PIXELS = 1032


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, and afterwards checks that it asked for nothing but itself."""
    file, tab, requests = tmp_path / "page.html", browser.new_page(), []
    tab.on("request", lambda request: requests.append(request.url))

    def open_page(html):
        file.write_text(html, "utf-8")
        tab.goto(file.as_uri())
        return tab

    yield open_page
    tab.close()
    assert set(requests) == {file.as_uri()}


def luminance(tab, style):
    colour = tab.evaluate(f"getComputedStyle(document.body).{style}")
    return sum(map(int, colour.removeprefix("rgb(").removesuffix(")").split(","))) / 3 / 255


@pytest.mark.parametrize("page_of", PAGES)
def test_no_page_scrolls_sideways(show, page_of):
    tab = show(page_of("W" * 300, 30))
    tab.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    for width in (375, 1280):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_urdu_runs_right_to_left_even_when_it_opens_in_english(show):
    said = "OTP ابھی نہیں آیا"
    heard = turn("otp", said, "OTP ابھی آیا", language="ur-IN", with_text=True)
    tab = show(render_report(report([heard], [{"id": "otp", "reference": said}])))
    lefts = [word.bounding_box()["x"] for word in tab.locator(".words span:has(> bdi), .words .sides").all()]
    assert len(lefts) == 5 and lefts == sorted(lefts, reverse=True)


@pytest.mark.parametrize(
    ("media", "scheme", "is_dark"),
    [("screen", "light", False), ("screen", "dark", True), ("print", "dark", False)],
)
def test_the_page_follows_the_colour_scheme_and_prints_on_white(show, media, scheme, is_dark):
    tab = show(render_report(report()))
    tab.emulate_media(media=media, color_scheme=scheme)
    paper, ink = luminance(tab, "backgroundColor"), luminance(tab, "color")
    assert (ink - paper if is_dark else paper - ink) > 0.7


def test_english_inside_urdu_reads_left_to_right(show):
    said = "میرا credit card بند ہے"
    heard = turn("card", said, "میرا credit card ہے", language="ur-IN", with_text=True)
    tab = show(render_report(report([heard], [{"id": "card", "reference": said}])))
    first, credit, card, last = (
        tab.locator(".words").get_by_text(word, exact=True).first.bounding_box()["x"]
        for word in ("میرا", "credit", "card", "بند")
    )
    assert last < credit < card < first


def test_the_first_column_stays_in_view_on_a_phone(show):
    tab = show(render_report(report()))
    tab.set_viewport_size({"width": 375, "height": 800})
    moved = tab.locator("#languages .scroll").evaluate("box => (box.scrollLeft = 200, box.scrollLeft)")
    assert moved > 50 and 0 < tab.locator("#languages tbody th").bounding_box()["x"] < 30


def test_print_is_at_least_8_points(show):
    tab = show(render_report(report()))
    tab.emulate_media(media="print")
    sizes = "parts => parts.map(part => parseFloat(getComputedStyle(part).fontSize) * part.currentCSSZoom)"
    assert min(tab.locator("td, th, p, small").evaluate_all(sizes)) * 0.75 >= 8


def test_print_unfolds_every_failed_case(show):
    tab = show(
        render_report(report([failed_turn(f"case-{n}", TurnError("Dropped", "dead")) for n in range(9)]))
    )
    folded = tab.locator("#failures details bdi").last
    assert not folded.evaluate("name => name.checkVisibility()")
    tab.emulate_media(media="print")
    assert folded.evaluate("name => name.checkVisibility()")


def test_every_figure_of_a_language_fits_on_the_paper(show):
    run = report([turn(latency_ms=dict.fromkeys(LATENCY_TITLES, 1234))])
    for cohort in (run.aggregates.suite, *run.aggregates.by_language.values()):
        cohort.flag_rates = {flag.name: 0.5 for flag in FLAGS}
    tab = show(render_report(run))
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": A4_LANDSCAPE_PIXELS, "height": 800})
    assert tab.locator("#languages td").count() > 15
    assert tab.evaluate("document.documentElement.scrollWidth") <= A4_LANDSCAPE_PIXELS


def test_headline_tiles_fill_their_rows_and_a_phone_shows_each_gates_result(show):
    run = report(gates=[gate(12_345, 1500, name="speech end to audible p95 (ms)", unit="ms")])
    for count in range(len(FLAGS)):
        run.aggregates.suite.flag_rates = {flag.name: 0.5 for flag in FLAGS[:count]}
        tops = Counter(
            show(render_report(run)).locator(".tiles > div").evaluate_all("all => all.map(t => t.offsetTop)")
        )
        assert min(tops.values()) > 1
    (tab := show(render_report(run))).set_viewport_size({"width": 375, "height": 800})
    assert tab.locator("#gates > .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
