"""Copies match and unrelated texts do not, in every writing system and prose preset."""

from unicodedata import normalize

import pytest
from opencc import OpenCC

from streamdedup import Detector
from tests.support import get_statuses

# For each language: a text about a harbour and one about a library, one sentence per line.
TEXTS = {
    "Chinese": (
        """港口因大雾关闭了三个小时。
        渡轮停在码头，旅客们在候船大厅里等待消息。
        中午以后天气转晴，第一艘货船才缓缓驶出海湾。
        管理部门说，这是今年春天以来最严重的一次延误。
        渔民担心后面几天还会有同样的天气，已经提前把网收了回来。""",
        """市图书馆下个月延长开放时间。
        学生们可以在晚上继续使用二楼的阅览室。
        馆长说，新买的两千本儿童读物已经摆上书架。
        周末还会有作家来给孩子们讲故事。""",
    ),
    "Japanese": (
        """濃い霧のため港は三時間閉鎖されました。
        フェリーは岸壁にとどまり、乗客は待合室で知らせを待ちました。
        昼過ぎに空が晴れて、最初の貨物船がゆっくりと湾を出ました。
        漁師たちは同じ天気が続くことを心配して、早めに網を引き上げました。""",
        """市立図書館は来月から開館時間を延ばします。
        学生は夜も二階の閲覧室を使えるようになりました。
        館長によると、新しい絵本がすでに棚に並んでいます。
        週末には作家が子どもたちに物語を読みます。""",
    ),
    "Korean": (
        """짙은 안개로 항구가 세 시간 동안 폐쇄되었다.
        여객선은 부두에 머물렀고 승객들은 대합실에서 소식을 기다렸다.
        정오가 지나 날이 개자 첫 화물선이 천천히 만을 빠져나갔다.
        어민들은 같은 날씨가 이어질까 걱정하여 그물을 일찍 거두었다.""",
        """시립 도서관이 다음 달부터 운영 시간을 늘린다.
        학생들은 밤에도 이층 열람실을 이용할 수 있다.
        관장은 새 그림책이 이미 서가에 놓였다고 말했다.""",
    ),
    "Thai": (
        """ท่าเรือปิดสามชั่วโมงเพราะหมอกหนา
        เรือข้ามฟากจอดอยู่ที่ท่า และผู้โดยสารรอฟังข่าวในห้องพัก
        หลังเที่ยงท้องฟ้าเปิด เรือสินค้าลำแรกจึงแล่นออกจากอ่าวอย่างช้าๆ
        ชาวประมงกังวลว่าอากาศจะเป็นแบบนี้อีก จึงเก็บอวนเร็วกว่าปกติ""",
        """ห้องสมุดของเมืองจะขยายเวลาเปิดในเดือนหน้า
        นักเรียนสามารถใช้ห้องอ่านหนังสือชั้นสองได้ในตอนกลางคืน
        ผู้อำนวยการกล่าวว่าหนังสือเด็กชุดใหม่อยู่บนชั้นแล้ว""",
    ),
    "Arabic": (
        """أُغلق الميناء ثلاث ساعات بسبب الضباب الكثيف.
        بقيت العبّارات عند الرصيف وانتظر الركاب الأخبار في القاعة.
        بعد الظهر صفت السماء وخرجت أول سفينة شحن من الخليج ببطء.
        يخشى الصيادون أن يستمر هذا الطقس فجمعوا شباكهم مبكراً.""",
        """تمدد مكتبة المدينة ساعات عملها في الشهر القادم.
        يستطيع الطلاب استخدام قاعة القراءة في المساء.
        قال المدير إن كتب الأطفال الجديدة وصلت إلى الرفوف.""",
    ),
    "Hindi": (
        """घने कोहरे के कारण बंदरगाह तीन घंटे बंद रहा।
        नौकाएँ घाट पर खड़ी रहीं और यात्री प्रतीक्षालय में ख़बर का इंतज़ार करते रहे।
        दोपहर के बाद आसमान साफ़ हुआ और पहला मालवाहक जहाज़ धीरे से खाड़ी से निकला।
        मछुआरों ने ऐसे ही मौसम के डर से अपने जाल जल्दी समेट लिए।""",
        """शहर का पुस्तकालय अगले महीने से देर तक खुलेगा।
        छात्र रात में भी दूसरी मंज़िल के वाचनालय में पढ़ सकेंगे।
        निदेशक ने कहा कि बच्चों की नई किताबें आ चुकी हैं।""",
    ),
    "Ukrainian": (
        """Через густий туман порт закрили на три години.
        Пороми лишилися біля причалу, а пасажири чекали на новини в залі.
        Після полудня небо прояснилося, і перше вантажне судно повільно вийшло із затоки.
        Рибалки бояться, що така погода триватиме, тому зібрали сітки раніше.""",
        """Міська бібліотека з наступного місяця працюватиме довше.
        Студенти зможуть користуватися читальною залою ввечері.
        Директорка каже, що нові дитячі книжки вже на полицях.""",
    ),
}
CYRILLIC_TO_LATIN_HOMOGLYPHS = str.maketrans("аеіїорсухАВЕІКМНОРСТХ", "aeiïopcyxABEIKMHOPCTX")


@pytest.mark.parametrize("preset", [None, "news", "mirror"])
@pytest.mark.parametrize("language", TEXTS)
def test_copy_matches_and_unrelated_text_does_not(language, preset):
    text, unrelated_text = TEXTS[language]
    line, unrelated_line = (full_text.splitlines()[0] for full_text in (text, unrelated_text))
    long_texts = [text, unrelated_text, normalize("NFD", text[:-8])]
    short_texts = [line, unrelated_line, normalize("NFD", f"«{line}»")]
    for texts in (long_texts, short_texts):  # separately, since the long ones contain the short
        results = Detector(preset=preset).add(texts)
        assert get_statuses(results) == ["original", "original", "duplicate"]
        assert results[2].cluster == results[0].id


@pytest.mark.parametrize(
    ("language", "convert_characters"),
    [
        *(("Chinese", OpenCC(standard).convert) for standard in ("s2t", "s2tw", "s2hk")),
        ("Ukrainian", lambda text: text.translate(CYRILLIC_TO_LATIN_HOMOGLYPHS)),
    ],
)
def test_mirror_preset_matches_character_variants(language, convert_characters):
    texts = [*TEXTS[language], *map(convert_characters, TEXTS[language])]
    assert get_statuses(Detector().add(texts)) == ["original"] * 4
    results = Detector(preset="mirror").add(texts)
    assert [[(m.seq, m.score) for m in r.matches] for r in results] == [[], [], [(1, 1)], [(2, 1)]]


def test_news_preset_matches_truncated_story_and_keeps_correction():
    text = TEXTS["Ukrainian"][0]
    texts = [text, text.rpartition("\n")[0]]
    assert get_statuses(Detector().add(texts)) == ["original", "original"]
    _, truncated, corrected = Detector(preset="news").add([*texts, text.replace(" три ", " 4 ")])
    assert (truncated.status, corrected.status, len(corrected.matches)) == (
        "duplicate",
        "original",
        1,
    )
