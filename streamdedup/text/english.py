"""English stop words, which are never part of a keyword.

The list is deliberately short: function words, light verbs and reporting verbs. Larger lists also
remove topic words, such as "computer" and "research".
"""

_WORDS = """
an the this that these those some any no none each every either neither both all another other
others such same own several many much more most few fewer less least enough various certain

me my mine myself we us our ours ourselves you your yours yourself yourselves he him his himself she
her hers herself it its itself they them their theirs themselves one ones someone anyone everyone
nobody somebody anybody everybody something anything everything nothing who whom whose which what
whatever whichever whoever

about above across after against along alongside amid among amongst around as at before behind below
beneath beside besides between beyond by despite down during except for from in inside into like
near of off on onto out outside over per since than through throughout till to toward towards under
unlike until up upon versus via vs with within without

and or nor but so yet if unless because although though while whilst whereas whether when whenever
where wherever whereby wherein why how however therefore thus hence moreover furthermore
nevertheless nonetheless otherwise meanwhile instead then else thereby thereof

am is are was were be been being have has had having do does did doing done can cannot could may
might must shall should will would ought ll ve re don doesn didn isn aren wasn weren hasn haven hadn
couldn shouldn wouldn ain

not yes also too very just only even still already again ever never always often sometimes usually
now here there today yesterday tomorrow ago soon later earlier once twice almost nearly quite rather
really perhaps maybe probably possibly likely well together away back further mainly mostly
especially particularly generally relatively recently currently previously finally actually simply
easily significantly respectively approximately etc ie eg et al

get gets got getting go goes going gone went come comes came coming make makes made take takes took
taken taking give gives gave given giving put puts let lets keep keeps kept become becomes became
seem seems seemed use uses used using want wants wanted need needs needed know knows knew known
think thinks thought see sees saw seen find finds found include includes included including allow
allows allowed allowing provide provides provided providing require requires required obtain obtains
obtained involve involves involved involving following due able

say says said saying tell tells told ask asks asked added according announced reported called show
shows showed shown describe describes described discuss discusses discussed present presents
presented propose proposes proposed consider considers considered introduce introduces introduced
demonstrate demonstrates demonstrated suggest suggests suggested

two three four five six seven eight nine ten first second third last next mr mrs ms dr http https
www com nbsp amp quot lt gt lsquo rsquo ldquo rdquo ndash mdash hellip
"""
STOP_WORDS = frozenset(_WORDS.split())
