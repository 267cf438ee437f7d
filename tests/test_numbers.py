"""`protect-numbers` keeps a corrected figure, and drops a copy whose other digits differ."""

import random

import pytest

from streamdedup import Detector
from tests import corpus, fixtures
from tests.fixtures import presets

STORY = corpus.generate_text(random.Random(0), 300) + "."
CORRECTIONS = [
    ("went 2-1", "went 1-2"), ("went 2-1", "went 2-2"), ("2-1, and 2 left", "2 - 2"),
    ("margin 4.2%", "margin -4.2%"), ("margin −4.2%", "margin 4.2%"), ("net $5", "net -$5"),
    ("5 mg", ".5 mg"), ("3 dead, 5 hurt", "5 dead, 3 hurt"), ("3 dead", "3 dead, 3 hurt"),
    ("气温5度", "气温-5度"), ("in 1986/87", "in 1986/88"), ("5 km/h", "6 km/h"),
    ("see a.example/1 for 5", "see a.example/1 for 6"),
    ("Up 5%. © 2027 Wire. All rights reserved", "Up 6%. © 2027 Wire. All rights reserved"),
    ("photo © Wire shows 5 boats", "photo © Wire shows 6 boats"),
    ("The copyright expired in 2019.", "The copyright expired in 2020."),
    ("\nCopyright ruling costs 5 mln", "\nCopyright ruling costs 6 mln"),
    ("It ended in 2019. All rights reserved", "It ended in 2020. All rights reserved"),
]  # fmt: skip
COPIES = [
    ("went 2-1", "went 2 – 1"), ("-4 and 5 and 6", "−4 and 6"), ("25 of ٣", "٢٥ of 3"),
    ("5-7", "5 to 7"), ("", "https://news24.example/2027/01?id=7"), ("", "(www.7news.example)"),
    ("", "t.co/Ab12 news24.example/5"), ("", "Copyright 2027 Courier. All rights reserved."),
    ("", "\n\n© 2019-2027 Channel 4 News. 12 High Street"), ("", "(c) 2027 24/7 Wire"),
    ("", "\nCopyright Daily Courier 2027."), ("", "COPYRIGHT © 1999–2027, Wire"),
    ("", "(photo © Wire, 2027)"), ("", "\n2027 Courier Ltd. All Rights Reserved."),
    ("", "版权所有©2027"),
]  # fmt: skip


def get_second_result(first_ending, second_ending, **settings):
    with Detector(preset="news", keywords=0, **settings) as detector:
        return detector.add([f"{STORY} {first_ending}", f"{STORY} {second_ending}"])[1]


@pytest.mark.parametrize(("first", "second"), CORRECTIONS)
def test_corrected_figure_is_alerted_and_kept(first, second):
    result = get_second_result(first, second)
    assert (result.status, len(result.matches)) == ("original", 1)


@pytest.mark.parametrize(("first", "second"), COPIES)
def test_copy_without_a_new_figure_is_dropped(first, second):
    assert get_second_result(first, second).status == "duplicate"


def test_numbers_in_ignored_text_are_disregarded(tmp_path):
    footer = "Call 555 0100 for 20% off your next 12 issues"
    (tmp_path / "footer.txt").write_text(footer)
    assert get_second_result("", footer).status == "original"
    assert get_second_result("", footer, ignore=tmp_path / "footer.txt").status == "duplicate"


def test_version_2_state_protects_old_and_new_documents(tmp_path):
    settings = {"state": str(tmp_path / "state.db")}
    fixtures.restore_state("2-news", settings)
    texts = [presets.STORY.replace("3", "4"), f"{STORY} 2-1", f"{STORY} 1-2", f"{STORY} 2-1 so"]
    with Detector(**settings) as detector:
        statuses = [result.status for result in detector.add(texts)]
    assert statuses == ["original", "original", "original", "duplicate"]
