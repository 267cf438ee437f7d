"""Word lists and suffix rules that assign parts of speech, for the languages that have them."""

from streamdedup.keywords.part_of_speech import (
    ADJECTIVE,
    FILLER,
    GENERIC_NOUN,
    NOUN,
    PARTICIPLE,
    VERB,
    VERBAL_NOUN,
    Grammar,
)

_ENGLISH = Grammar.from_word_lists(
    words={
        FILLER: """monday tuesday wednesday thursday friday saturday sunday tonight january february
            april june july september october november december jan feb aug sept oct nov dec hundred
            hundreds thousand thousands million millions billion billions trillion dozen dozens half
            eleven twelve twenty fourth fifth 1st 2nd 3rd 4th percent pct mln bln dlr dlrs cts""",
        VERB: """fell rose grew grown began begun brought bought sold held met paid sent spent won
            lost led left ran stood felt heard sought wrote spoke risen fallen expect expects
            believe believes remain remains continue continues appear appears try tries trying begin
            begins bring brings happen happens contain contains containing consist consists
            consisting enable enables ensure ensures improve improves reduce reduces achieve
            achieves determine determines examine examines develop develops apply applies create
            creates receive receives indicate indicates illustrate illustrates investigate
            investigates explain explains explore explores evaluate evaluates identify identifies
            represent represents perform performs produce produces establish establishes solve
            solves derive derives prove proves compare compares depend depends exist exists occur
            occurs argue argues agree agrees announce announces help helps meet meets buy buys sell
            sells seek seeks understand learn avoid prevent prevents reach reaches making seeing
            look looks looking telling means feel feels add adds adding lose loses raise raises
            acquire acquires replace replaces assess assesses owns intends becoming regarding
            concerning excluding resulting ahead far follow follows carries anywhere somewhere
            elsewhere plus""",
        ADJECTIVE: """new old large small high low big good best better great long short different
            important major main recent early late similar simple real full total higher lower
            larger smaller largest biggest highest lowest latest current past common general
            particular annual former daily weekly monthly quarterly yearly strong bad hard easy true
            clear whole entire""",
        GENERIC_NOUN: """year years month months week weeks day days hour hours time times night
            morning people man men way ways thing things lot part parts number numbers case cases
            kind type types example examples result results paper article authors work fact end
            place side sides point spokesman spokeswoman official officials company companies inc
            corp ltd co plc march august""",
        NOUN: """italy supply family assembly anomaly monopoly rally butterfly music traffic logic
            republic clinic epidemic pandemic plastic fabric graphic statistic heuristic topic
            executive objective initiative representative derivative incentive alternative archive
            drive variable vegetable chemical spring string""",
    },
    suffixes={
        VERB: "ly ize izes ify ifies",
        PARTICIPLE: "ed",
        ADJECTIVE: "ous ive able ible ical ful less ional ic",
        VERBAL_NOUN: "ing",
        NOUN: "eed",
    },
)

_UKRAINIAN = Grammar.from_word_lists(
    words={
        FILLER: """січня лютого березня квітня травня червня липня серпня вересня жовтня листопада
            грудня січні лютому березні квітні травні червні липні серпні вересні жовтні листопаді
            грудні грн гривень га кв км кг шт вул відсотків мільйонів мільярдів тисяч""",
        VERB: "дав дала дали вів вела йде веде несе знає діє дає візьме",
        GENERIC_NOUN: """тов пат прат ват зат пп дп кп фірма фірми фірмі фірму фірмою компанія
            компанії компанію вартість вартістю суму сума площею результатами кінця початку разі
            числі""",
        NOUN: """матеріали канали філіали квартали термінали вокзали журнали сигнали капітали
            автомобілі архів актив масив колектив кооператив резерв держав управ кошти пошти пункти
            проекти проєкти контракти об'єкти продукти факти депутати кандидати результати витрати
            зарплати виплати кредити палати кімнати апарати препарати делегати солдати адвокати
            штати""",
    },
    suffixes={
        VERB: """ться тися тись вся лася лося лися ати яти ити іти ути сти ють уть ать ять ить їть
            ує ює ає яє ємо имо ав яв ив їв ув ала яла ила іла ула ало яло ило іло уло али яли или
            іли ули шов шла шло шли име имуть ано ено яно ито уто ючи ачи вши ично ійно льно""",
        ADJECTIVE: """ий ого ому ої их іх ньої нього ими ним ною ній ьна ьне ьні ьну чна чне чні чну
            вна вне вні вну ька ьке ькі ьку ьким ькою ькій ова ове ові ову овим овою овій ана ане
            ані ена ене ені""",
        NOUN: "ості ієї аїв",
    },
)

_RUSSIAN = Grammar.from_word_lists(
    words={
        FILLER: """января февраля марта апреля мая июня июля августа сентября октября ноября декабря
            тыс млн млрд руб рублей""",
    },
    suffixes={
        VERB: """ться тся лся лась лось лись ать ять ить еть уть ает яет ует ают яют уют ил ила ило
            или ала ало али ял яла яли вал зал щал""",
        ADJECTIVE: "ый ого ому ых ыми ая ое ые ую ский ских ской ские ным ной",
    },
)

_KOREAN = Grammar.from_word_lists(words={}, suffixes={VERB: "다 다고 면서 하며 하고 하는 했고"})

GRAMMARS = {"en": _ENGLISH, "uk": _UKRAINIAN, "ru": _RUSSIAN, "ko": _KOREAN}
EMPTY_GRAMMAR = Grammar.from_word_lists({}, {})
