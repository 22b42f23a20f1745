"""The page, in Chromium. CT2SERVE_TEST_CHROMIUM names a browser that is not on the PATH."""

import os
import re
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from ct2serve.config.schema import Config
from ct2serve.service import Service
from tests.api.conftest import ADMIN_KEY, KEY, UNTRANSLATABLE
from tests.fakes import fake_service, shout
from tests.servers import eventually, serve
from tests.speech.conftest import TINY
from tests.speech.recordings import FOLDER

MARKUP = "<img src=x onerror=alert(1)>"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def tab():
    """One for all tests, since each new one starts a process."""
    path = os.environ.get("CT2SERVE_TEST_CHROMIUM") or shutil.which("chromium")
    if not path:
        pytest.skip("no chromium on the PATH, and CT2SERVE_TEST_CHROMIUM is not set")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=path, args=FLAGS).new_page()
        page.faults = faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page


@pytest.fixture
def visit(tab):
    """Opens the page. A script's error, a breach of the policy or an outside request fails."""

    def open_page(server, width=800):
        tab.set_viewport_size({"width": width, "height": 640})
        tab.goto(server.url)
        return tab

    yield open_page
    faults, tab.faults[:] = list(tab.faults), []
    assert not faults


def choose(page, source, target):
    page.get_by_label("From").select_option(label=source)
    page.locator("#target").select_option(label=target)


def upload(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    return download.value.suggested_filename, download.value.path().read_text()


def card(page, name):
    return page.locator(".model", has=page.get_by_role("heading", name=name, exact=True))


def test_the_files_are_open_and_allow_nothing_from_elsewhere(locked_server):
    for path, kind in [("/", "text/html"), ("/static/page.js", "text/javascript")]:
        headers = locked_server.get(path).headers
        assert headers["Content-Type"].startswith(kind)
        assert headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert not re.search(r"unsafe|\*|http", headers["Content-Security-Policy"])
    for name in ("missing.js", "..%2Fpage.py", "a%00.js", "x" * 5000):
        assert locked_server.get(f"/static/{name}").status_code == 404


def test_translating_as_one_types(visit, server):
    page = visit(server)
    page.get_by_label("Text to translate").fill("Il pleut depuis ce matin.")
    expect(page.locator("#translation")).to_have_text("IL PLEUT DEPUIS CE MATIN.")
    choose(page, "French", "German")
    expect(page.locator("#text-details")).to_contain_text("French → English → German · in+out")
    assert page.locator("#target option", has_text="Hebrew").count() == 1
    page.get_by_label("Swap").click()
    expect(page.locator("#text-details")).to_contain_text("German → English → French")
    page.get_by_label("Text to translate").fill("")
    expect(page.locator("#translation")).to_be_empty()


def test_a_slow_answer_is_cancelled_and_does_not_replace_a_later_one(visit):
    release = threading.Event()

    def translate(tokens, batch):
        release.wait(30 if "Slow." in tokens else 0)
        return shout(tokens, batch)

    model = {"languages": {"en": ["de"]}, "inter_threads": 2, "intra_threads": 1}
    with serve(fake_service(translate, {"slow": model}, cores=2)) as server:
        page = visit(server)
        page.get_by_label("Text to translate").fill("Slow.")
        hosted = server.service.registry.find("slow")
        eventually(lambda: hosted.statistics.totals().batch_count)
        page.get_by_label("Text to translate").fill("Quick.")
        expect(page.locator("#translation")).to_have_text("QUICK.")
        eventually(lambda: hosted.statistics.totals().failed.count, 10)
        release.set()
        expect(page.locator("#text-notes")).to_be_empty()


def test_markup_in_texts_warnings_and_names_shows_as_text(visit):
    with serve(fake_service(lambda *_: [], {MARKUP: {"languages": {"en": ["de"]}}})) as server:
        page = visit(server)
        page.get_by_label("This is HTML").check()
        page.get_by_label("Text to translate").fill(f"&lt;i&gt;Word{MARKUP}")
        expect(page.locator("#translation")).to_contain_text(MARKUP)
        expect(page.locator("#text-notes")).to_contain_text("Sentence 1")
        page.get_by_role("tab", name="File").click()
        page.locator("#file").set_input_files(upload(f"{MARKUP}.<img>", b"One."))
        expect(page.locator("#file-status")).to_contain_text(MARKUP)
        expect(page.locator("#file-notes")).to_contain_text("'.<img>'")
        expect(card(page, MARKUP)).to_be_visible()
        assert page.locator("main img, main i").count() == 0


def test_dropping_a_file_gives_a_download_and_its_warnings(visit, server):
    page = visit(server)
    page.get_by_role("tab", name="File").click()
    choose(page, "English", "German")
    dropped = page.evaluate_handle(
        """(text) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], "notes.txt"));
            return transfer;
        }""",
        f"One.\n{UNTRANSLATABLE}.\n",
    )
    page.locator("#file-panel .drop").dispatch_event("drop", {"dataTransfer": dropped})
    assert downloaded(page) == ("notes_de.txt", f"ONE.\n{UNTRANSLATABLE}.\n")
    expect(page.locator("#file-notes li")).to_have_text([re.compile("Sentence 2")])
    page.get_by_role("tab", name="Audio").click()
    expect(page.locator("#audio-notes")).to_have_text("This server has no speech model.")


def test_uploaded_and_recorded_audio_become_subtitles(visit):
    with serve(Service(Config.model_validate({"models": {"whisper": TINY}}))) as server:
        page = visit(server)
        page.get_by_role("tab", name="Audio").click()
        page.get_by_label("Spoken language").fill("English")
        page.locator("#audio").set_input_files(FOLDER / "train.opus")
        name, subtitles = downloaded(page)
        assert name == "train.srt"
        assert re.match(r"1\n00:00:0\d,\d+ --> .*train", subtitles, re.S)
        page.get_by_label("Result").select_option("vtt")
        expect(page.locator("#transcript")).to_contain_text("WEBVTT")
        page.get_by_role("button", name="Record").click()
        expect(page.get_by_role("button", name="Stop")).to_be_visible()
        page.wait_for_timeout(1500)  # The fake microphone beeps in real time.
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#audio-status")).to_contain_text("recording: done")
        name, subtitles = downloaded(page)
        assert (name, subtitles[:6], "train" in subtitles) == ("recording.vtt", "WEBVTT", False)


def test_everything_works_by_keyboard(visit, server):
    page = visit(server)
    expect(card(page, "in")).to_contain_text("ready")

    def tab_to(target, key="Tab"):
        for _ in range(20):
            page.keyboard.press(key)
            if target.evaluate("(element) => element === document.activeElement"):
                return
        pytest.fail(f"The keyboard cannot reach {target}")

    tab_to(page.get_by_label("Text to translate"))
    page.keyboard.insert_text("The house is smal")
    page.keyboard.type("l.")
    expect(page.locator("#translation")).to_have_text("THE HOUSE IS SMALL.")
    tab_to(page.get_by_role("button", name="Copy"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    tab_to(page.get_by_role("tab", name="Text"), "Shift+Tab")
    page.keyboard.press("ArrowRight")
    with page.expect_file_chooser():
        tab_to(page.locator("#file"))
        page.keyboard.press("Space")
    tab_to(page.get_by_label("Unload in"))
    for state, label in [("unloaded", "Load in"), ("ready", "Unload in")]:
        page.keyboard.press("Enter")
        expect(page.get_by_label(label, exact=True)).to_be_focused()
        assert server.service.registry.find("in").state == state


def test_nothing_is_wider_than_a_phone(visit, server):
    page = visit(server, width=320)
    page.get_by_label("Text to translate").fill("The house: https://example.org/" + "long" * 80)
    expect(page.locator("#translation")).to_contain_text("long")
    page.get_by_role("button", name="API key").click()
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert not page.locator("body *:visible").evaluate_all(
            "all => all.filter(e => e.getBoundingClientRect().right > 320).map(e => e.outerHTML)"
        )


def test_a_key_is_asked_for_and_kept_and_only_an_admin_key_unloads(visit, locked_server):
    page = visit(locked_server)
    notes = page.locator("#model-notes")

    def enter(key):
        page.locator("#key").fill(key)
        page.keyboard.press("Enter")

    expect(notes).to_contain_text("needs an API key")
    page.get_by_label("Text to translate").fill("The house is small.")
    expect(page.locator("#text-notes")).to_contain_text("needs an API key")
    enter("wröng 键")
    expect(notes).to_contain_text("not valid")
    enter(KEY)
    expect(page.locator("#translation")).to_have_text("THE HOUSE IS SMALL.")
    page.reload()
    page.get_by_label("Unload in").click()
    expect(notes).to_contain_text("admin_keys")
    enter(ADMIN_KEY)
    page.get_by_label("Unload in").click()
    expect(card(page, "in").locator(".state")).to_have_text("unloaded")
    expect(card(page, "out").locator(".batch")).to_have_text(re.compile(r"\d\.\d"))
    expect(notes).to_be_empty()
