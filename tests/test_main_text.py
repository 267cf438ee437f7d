import random

import pytest

from streamdedup import Detector
from streamdedup.text.html.pages import read_page
from tests import corpus
from tests.support import get_statuses


def make_text(seed, word_count):
    return corpus.generate_text(random.Random(seed), word_count)


def make_story(seed, word_count=12):
    return f"<h1>{make_text(seed, 3)}</h1><p>{make_text(seed + 10, word_count)}</p>"


def make_links(seed, count=8, pattern="<li><a href=/>{}</a></li>"):
    return "".join(pattern.format(make_text(100 * seed + index, 5)) for index in range(count))


def add_pages(*bodies):
    pages = [
        f"<body><nav><a href=/>Home</a></nav>{body}<footer>Contact</footer>" for body in bodies
    ]
    with Detector(preset="mirror") as detector:
        return get_statuses(detector.add([{"html": page} for page in pages]))


NOTICE, INTRO = make_text(98, 150), make_text(99, 30)
BANNERS = {
    "onetrust": f"<div id=onetrust-banner-sdk><p>{NOTICE}</p><button>Go</button></div>",
    "cookiebot": f"<div id=CybotCookiebotDialog><p>Cookies {NOTICE}</p><a>Allow</a></div>",
    "didomi": f"<div id=didomi-host><h1>Vie privée</h1><p>{NOTICE}</p><button>Oui</button></div>",
    "dialog": f"<dialog open><p>{NOTICE}</p></dialog>",
    "role": f"<section role=alertdialog><p>{NOTICE}</p></section>",
    "modal": f"<div class='NewsletterModal js-x'><p>{NOTICE}</p></div>",
    "german": f"<div class=x1><p>Cookies</p><p>{NOTICE}</p><p><button>Zustimmen</button></div>",
    "turkish": f"<div><p>Çerezler {NOTICE}</p><button>Kabul et</button></div>",
    "japanese": f"<div><p>クッキー {NOTICE}</p><button>同意する</button></div>",
    "no_control": f"<div class=notice><p>Мы используем куки {NOTICE}</p></div>",
}
LAYOUTS = ["<main>{}</main>", "<article>{}</article>", "<div class=content>{}</div>"]
EXPECTED = ["original", "original", "duplicate"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", BANNERS)
def test_banner_is_not_compared(name, layout):
    contents = [layout.format(make_story(seed, 45)) for seed in (1, 2)]
    banner = BANNERS[name]
    for first, second in ((banner, ""), ("", banner)):
        pages = [first + content + second for content in contents]
        assert add_pages(*pages, pages[0]) == EXPECTED
    assert read_page(f"<body>{banner}{contents[0]}".encode(), False) == read_page(
        f"<body>{contents[0]}".encode(), False
    )


@pytest.mark.parametrize(
    "layout",
    [
        "<aside><article>{story}</article></aside><p>" + INTRO,
        "<aside class=story>{story}</aside><p>" + INTRO,
        "<main><p>" + INTRO + "</p><aside><div>{story}</div></aside></main>",
        "<div aria-hidden=true><main>{story}</main></div>" + BANNERS["dialog"],
        "<div aria-hidden=true><p>{text}</p></div>" + BANNERS["role"],
        "<div class='sidebar has-comments'><article>{story}</article></div><p>" + INTRO,
        "<main>{story}</main><div><p>" + NOTICE + "</p></div>",
        "<main><h1>Jobs</h1><p>" + INTRO + "</p><ul>{links}</ul></main>",
        "<div><h1>Jobs</h1><p>" + INTRO + "</p><ul>{links}</ul></div>",
        "<h1>Jobs</h1><ul>{links}</ul>",
        "<main><div><div class=cards><h1>Jobs</h1><div class=grid>{cards}</div></div></div></main>",
        "<div><h1>Recipe</h1><p>" + INTRO + "</p><div class=cookie-recipe>{text}</div></div>",
        "<article><h1>Opinion</h1><div class=commentary><p>{text}</p></div></article>",
        "<p>" + INTRO + "</p><svg><title>Logo</svg><p>{text}</p>",
        "<p>" + INTRO + "</p><select><option>en <input><p>{text}</p>",
    ],
    ids=range(15),
)
def test_content_is_read_wherever_it_is(layout):
    first, second = (
        layout.format(
            story=make_story(seed, 45), text=make_text(seed, 60), links=make_links(seed),
            cards=make_links(seed, pattern="<div><a href=/>{}</a></div>"),
        )
        for seed in (1, 2)
    )  # fmt: skip
    assert add_pages(first, second, first) == EXPECTED


def test_link_list_after_long_introduction_is_read():
    pages = [f"<main>{make_story(0, 250)}<ul>{make_links(seed, 12)}</ul></main>" for seed in (1, 2)]
    with Detector() as detector:
        assert get_statuses(detector.add([{"html": page} for page in pages])) == ["original"] * 2


@pytest.mark.parametrize(
    "layout",
    [
        "<article>{story}</article><div><p>" + NOTICE + "</p></div>",
        "<div><p>" + NOTICE + "</p></div><div>{story}</div>",
        "<p>" + INTRO + "</p><aside><h2>Story</h2><p>{text}</p></aside>",
        "<main><h1>Product</h1><p>" + INTRO + "</p><div hidden><p>{text}</p></div></main>",
        "<main><h1>Index</h1><p>" + INTRO + "</p><nav><a>{text}</a></nav></main>",
        "<main>{story}<h2>Most read</h2><ul>" + make_links(0, 30) + "</ul></main>",
        "<main><h1>Open thread</h1><div class=comments><p>{text}</p></div></main>",
        "<main><h1>Report</h1><p>Read it here.</p><iframe src='/{text}'></iframe></main>",
        "<main>" + make_story(0, 300) + "</main><dialog open><article>{text}</article></dialog>",
        "<p>We use cookies. " + NOTICE + "</p><p>{story}</p>",
        "<main><h1>News</h1><div class='entry-content comments-open'><p>{text}</p></div></main>",
    ],
    ids=range(11),
)
def test_page_with_uncertain_content_is_never_dropped(layout):
    pages = [layout.format(story=make_story(seed), text=make_text(seed, 90)) for seed in (1, 2)]
    assert add_pages(*pages) == ["original", "original"]


@pytest.mark.parametrize(
    "attributes",
    [
        "class=CommentBox", 'class="article-comments x"', "id=disqus_thread", "id=commentlist",
        'class="UserComments_root__3xk"', "class=kommentare", "id=comentarios", "role=comment",
    ],
)  # fmt: skip
@pytest.mark.parametrize("word_count", [60, 300])
def test_comments_are_not_compared(attributes, word_count):
    story, comments = make_story(1, word_count), f"<section {attributes}><p>{NOTICE}</p></section>"
    expected = read_page(f"<body><article>{story}</article>".encode(), False)
    for body in (f"<article>{story}{comments}</article>", f"<article>{story}</article>{comments}"):
        assert read_page(f"<body>{body}".encode(), False) == expected


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<script><!----!><script></script>a</script>b", "b"),
        ("a<nav><button></nav><nav><nav></button></nav>b", "a"),
        ("<button>a<button></button>b", "b"),
        ("<xmp><ul><script>a</xmp>b", "<ul><script>ab"),
        ("<plaintext></plaintext><style>a", "</plaintext><style>a"),
        ("<ul><button></ul>a", "a"),
        ("<pre>a <span class=comment># b</span></pre>", "a # b"),
        ("<div>a<span> <i></i></span>b<div></div>c</div>", "a b\n\nc"),
        ("<p>a</p><aside><article>b</article></aside><aside>c</aside>", "a\n\nb"),
    ],
)
def test_fragment_text(html, expected):
    assert read_page(html.encode(), False).text == expected
