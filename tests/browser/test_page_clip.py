"""A dropped clip plays with its results."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from support.videos import clip, rgb

CLIP = ("webm", "-c:v libvpx -b:v 2M", "160x120", 50)
SEEK = "(input, time) => { input.value = time; input.dispatchEvent(new Event('input')); }"


def test_a_clip_plays_pauses_and_seeks_with_its_results(visit):
    captions = set()

    def has_shown_three():
        captions.add(visit["figcaption"].text_content())
        return (
            sum(
                text.startswith("walk-") and "160\N{MULTIPLICATION SIGN}120" in text
                for text in captions
            )
            >= 3
        )

    visit.offer({"walk.webm": clip(*CLIP)})
    visit.wait_until(has_shown_three, "three frames with results")
    assert "latest" in visit.inferences()[-1] and visit["#summary"].text_content() == "2 boxes"

    visit["#clip-time"].evaluate(SEEK, 1.22)
    expect(visit["figcaption"]).to_contain_text("walk-1.22.jpg · 160\N{MULTIPLICATION SIGN}120")
    expect(visit["#clip-play"]).to_have_text("Play")
    visit.settle()
    with visit.page.expect_download() as download:
        visit["#save"].click()
    sent = np.asarray(Image.open(io.BytesIO(download.value.path().read_bytes()))).astype(int)
    assert np.argmin([np.abs(sent - frame).mean() for frame in rgb(clip(*CLIP))]) == 30

    visit["#clip-play"].click()
    expect(visit["figcaption"]).not_to_contain_text("walk-1.22.jpg")
    visit.page.get_by_role("button", name="Sample: cat").click()
    expect(visit["figcaption"]).to_contain_text("cat.jpg")
    expect(visit["#clip"]).to_be_hidden()


def test_a_clip_that_the_browser_cannot_play_says_what_to_do(visit):
    visit.offer({"old.avi": clip("avi", "-c:v ffv1")})
    expect(visit["#error"]).to_contain_text("curl -T")
    expect(visit["#clip"]).to_be_hidden()
