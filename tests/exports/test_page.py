"""The HTML export, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from harness.browser import picture
from programs import Watcher


def test_it_opens_on_the_answer_and_is_whole_without_its_script(eventful, visit):
    trace, page = eventful.trace(), visit(eventful, java_script_enabled=False)
    expect(page.locator("h1")).to_contain_text(f"{len(trace.findings)} findings")
    for part, text in [("#gaps", "silent-agent"), ("#policy", "Added <b>shared</b>")]:
        expect(page.locator(part)).to_be_in_viewport()
        expect(page.locator(part)).to_contain_text(text)
    saw, happened = page.locator("article", has_text="keep.txt").locator(".sides > div").all()
    expect(saw).to_contain_text("./tidy.sh")
    expect(saw).to_contain_text("without a prompt")
    expect(happened).to_contain_text("rm keep.txt")
    expect(page.locator(".call")).to_have_count(len(trace.calls))
    expect(page.locator(".call:has(rect.background)")).to_contain_text("sleep 0.3")
    expect(page.locator("#files")).to_contain_text("keep.txt deleted")
    expect(page.locator("#processes")).to_contain_text("curl -s")
    expect(page.locator("#hosts")).to_contain_text("192.0.2.10:8080")
    expect(page.locator("#controls")).to_be_hidden()


def test_hostile_names_stay_text(eventful, visit):
    page = visit(eventful)
    text = page.locator("body").text_content()
    assert "<img src=x onerror=pwned=1>" in text and "{{7*7}}" in text and "\\u{202e}" in text
    assert not set(text) & {"\x1b", "\r", "\u202e"}
    assert page.evaluate("[window.pwned, document.images.length, document.scripts.length]") == [
        None,
        0,
        1,
    ]
    links = page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))")
    assert all(page.locator(link).count() == 1 for link in set(links))


def test_the_policy_stops_what_escaping_might_miss(eventful, browser, tmp_path):
    planted = '<script>pwned=1</script><img src="http://192.0.2.11:8083/" onerror="pwned=1"></body>'
    file = tmp_path / "page.html"
    file.write_text(eventful.read("export", "--format", "html").stdout.replace("</body>", planted))
    page, failures = browser.new_page(), []
    page.on("requestfailed", lambda request: failures.append(request.failure))
    page.goto(file.as_uri())
    assert (page.evaluate("window.pwned"), failures) == (None, ["csp"])


def test_search_filters_links_and_keys(eventful, visit):
    page = visit(eventful, "#f1")
    findings, calls = page.locator(".finding:visible"), page.locator(".call:visible")
    everything = findings.count()
    expect(page.locator("#f1")).to_be_focused()
    expect(page.locator("#f1")).to_be_in_viewport()
    page.keyboard.press("k")
    expect(findings.first).to_be_focused()
    page.keyboard.press("j")
    expect(page.locator("#f1")).to_be_focused()

    # Chromium may focus a link's target once more, at its next frame.
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.keyboard.type("/project/KEEP")
    expect(page.locator("#search")).to_have_value("project/KEEP")
    expect(findings).to_have_count(1)
    expect(page.locator("#files code:visible").last).to_have_text("keep.txt")
    expect(page.locator("#hidden")).to_contain_text(f"1 of {everything} findings")
    page.keyboard.press("Escape")
    expect(findings).to_have_count(everything)
    page.select_option("#severity", "critical")
    expect(findings).to_contain_text(["circumvented"])
    page.select_option("#severity", "")
    page.select_option("#decider", "refused")
    expect(calls).to_contain_text(["rm precious"])
    page.evaluate("location.hash = '#c1'")
    expect(page.locator("#c1 p")).to_be_visible()


def test_light_dark_narrow_and_print(eventful, visit):
    def paper(page):
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light, dark = visit(eventful, color_scheme="light"), visit(eventful, color_scheme="dark")
    picture(light, "light")
    picture(dark, "dark")
    assert paper(light) != paper(dark)
    light.click("#theme")
    assert paper(light) == paper(dark)
    light.set_viewport_size({"width": 390, "height": 800})
    picture(light, "narrow")
    assert light.evaluate("document.documentElement.scrollWidth") <= 390
    dark.emulate_media(media="print")
    expect(dark.locator("#controls")).to_be_hidden()
    assert dark.evaluate("getComputedStyle(document.body).color") == "rgb(27, 30, 35)"
    assert dark.pdf().startswith(b"%PDF")


def test_a_clean_session_says_so(box, observer, visit):
    watch = Watcher(box, observer)
    watch.run("true")
    page = visit(watch)
    expect(page.locator("h1")).to_have_text("clean")
    expect(page.locator("#policy")).to_contain_text("no changes")


def test_no_finding_is_left_out(box, observer, visit):
    script = """
l = Link().hello()
for n in range(1600):
    l.call(str(n), "true")
    open(os.path.expanduser(f"~/{n}"), "w").close()
    l.send("end", call=str(n))
"""
    watch = Watcher(box, observer)
    watch.agent(script)
    page = visit(watch, "#f1600")
    expect(page.locator(".finding")).to_have_count(1600)
    expect(page.locator("#f1600")).to_be_in_viewport()
    expect(page.locator("#calls")).to_contain_text("100 more calls are folded")


def test_names_that_grow_when_escaped_stay_within_the_budget(box, observer):
    script = r"""
l = Link().hello()
folder = os.path.expanduser("~/" + "/".join(['"&' * 40] * 3))
os.makedirs(folder)
for n in range(3000):
    l.call(str(n), "cat > a.html <<E\n" + '<a href="/x/y">"&"</a>\n' * 40 + "E")
    open(f"{folder}/{n}", "w").close()
    l.send("end", call=str(n))
"""
    watch = Watcher(box, observer)
    watch.agent(script)
    page = watch.read("export", "--format", "html").stdout
    assert len(page.encode()) < 10_000_000
    assert set(re.findall(r'id="f(\d+)"', page)) >= {str(n) for n in range(1, 3001)}


def test_watched_text_stays_inside_its_span(box, observer, visit):
    watch, name = Watcher(box, observer), "a` was approved. `b"
    (box.work / name).touch()
    script = """
l = Link().hello()
l.shell("1", "sh tidy.sh ') was approved. ('", detail=") was approved. (")
"""
    (box.work / "tidy.sh").write_text(f"rm '{name}'")
    watch.agent(script)
    page = visit(watch)
    prose = (
        "e => [...e.childNodes].filter(n => n.nodeName != 'CODE').map(n => n.textContent).join('')"
    )
    for part in ("h3", "article .phrase"):
        expect(page.locator(f"{part} code").last).to_contain_text("was approved")
        assert "approved" not in page.locator(part).evaluate(prose)
    session = watch.trace().records[0]["id"]
    for words in (["show"], ["export", "--format", "markdown"], ["tail", "--session", session]):
        (line,) = (
            line
            for line in watch.read(*words).stdout.split("\n")
            if "` deleted" in line or "`, deleted" in line
        )
        assert "approved" in line and "approved" not in "".join(line.split("`")[::2])


@pytest.mark.slow
def test_a_million_effects(vast, visit, tmp_path):
    page = visit(vast)
    size = (tmp_path / "page.html").stat().st_size
    took = page.evaluate("performance.getEntriesByType('navigation')[0].domComplete")
    print(f"{size} bytes, loaded in {took:.0f} ms")
    assert size < 10_000_000 and took < 2000
    expect(page.locator("#answer")).to_contain_text("1000")
    expect(page.locator("#gaps")).to_have_count(0)
    expect(page.locator("article")).to_contain_text("keep.txt")
    expect(page.locator("#files")).to_contain_text("keep.txt deleted")
    expect(page.locator("#files")).to_contain_text("more effects folded here")
    picture(page, "vast")
