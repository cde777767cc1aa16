"""Names of the people in a conversation, as an introduction, a greeting, a sign-off, a title or a field gives them.

A rule's pattern finds the cue, up to the name's first letter. The name is then read from the few words that follow.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tuneloop.redaction.rules import CAPITAL, LETTER, Match, Rule, Span, text_after, text_before
from tuneloop.redaction.vocabulary import (
    CAPITALS,
    CHINESE_FAMILY_NAMES,
    GIVEN_NAMES,
    KOREAN_FAMILY_NAMES,
    NOT_NAMES,
    PARTICLES,
    TITLES,
    UNSPACED,
    WORDLIKE_FAMILY_NAMES,
    any_of,
)

_MAX_WORDS = 5
_LETTERS = rf"[^\W\d_{UNSPACED}]++"
# An initial, or a word without its possessive ending. One that runs on into a digit or a domain is no name.
_WORD = re.compile(
    rf"[{CAPITALS}]\.(?= ?[{CAPITALS}])|{_LETTERS}(?:(?:-|['’](?!(?:s|m|ll|d|t|ve"
    rf"|re)\b)){_LETTERS})*+(?![\d_@(]|\.[a-z])"
)
_TITLE = re.compile(rf"(?i:{any_of(TITLES)}\.? |m\. )+")
_CLAUSE_END = re.compile(r" *(?:[,.!?:;)\"”*<|，。！\r\n]|[-–—] |\Z)")
_LINE_END = re.compile(r"[ .!*\"]*(?:[\r\n,|(<]|[-–—] |\Z)")
_GOES_ON = re.compile(r" (?:and|from|here|speaking|calling|with|at|i|und|et|y|e|и)\b")
_SPEAKING = re.compile(r",? (?:here|speaking|calling|again)\b")
# What people say that they are, or that their name is.
_ADJECTIVE = re.compile(
    r".{3,}(?:ing|ed|ly|ble|ful|less|ous|ish|ese|ist|ic|ive|elt)|.*(?:ican|alian|adian|ndian|sian|nian|lian|rian|pean)"
    r"|german|french|dutch|greek|swiss|thai|czech|korean|muslim|hindu|vegan|new|happy|unable|afraid|shown|written|right"
)

_GIVEN = f"(?i:{any_of(GIVEN_NAMES)})"
_MY_NAME = (
    r"\b(?:(?:my|(?:user|customer|caller|client|patient)['’]s) (?:\w+(?:'s|’s)? )?(?:sur|nick)?name(?: is|'s|’s"
    r"|:)|(?:under|in) the name(?: of)?|i go by|i am called"
    r"|(?:what(?:'s|’s| is)|have) your (?:\w+ )?name(?:, please)?\?(?: it's| it is)?|ich hei(?:ß|ss)e"
    r"|mein (?:vor|nach)?name ist"
    r"|je m['’]appelle|mon (?:pré)?nom est|me llamo|mi nombre es|mi chiamo|mio nome è|meu nome é|me chamo|chamo-me"
    r"|mijn naam is|ik heet|nazywam się|mam na imię|jag heter|jeg (?:heter|hedder)|mitt namn är|nimeni on|benim adım"
    r"|adım|nama saya|tên tôi là|(?:booking|reservation) (?:is )?under)"
    r"|меня зовут|мо[её] имя|моя фамилия"
)
_I_AM = r"\b(?:i am|i['’]?m|call me)"
# These are followed by a noun with a capital letter as often as by a name.
_THIS_IS = (
    r"\b(?:this is|it['’]s|(?:speaking|chatting|talking) (?:with|to)|ich bin|hier (?:ist|spricht)|je suis|c['’]est|soy"
    r"|sono|sou(?: [oa])?|ik ben|jestem|jag är)|это"
)
_GREETING = (
    r"\b(?:hi|hiya|hello|hey|dear|greetings|good (?:morning|afternoon|evening|day)|welcome(?: back)?|thanks|thank you"
    r"|(?:good)?bye|sorry|congratulations|happy birthday|to meet you|hallo|guten (?:tag|morgen|abend)|lieber?|danke"
    r"|vielen dank"
    r"|geehrter?|bonjour|bonsoir|salut|cher|chère|merci|hola|buenos días|buenas tardes|(?:estimad|querid|prezad"
    r"|car)[oa]"
    r"|gracias|ciao|buongiorno|gentile|grazie|olá|oi|bom dia|obrigad[oa]|hoi|beste|geachte|cześć|witaj|hej|hei)"
    r"|привет|здравствуй(?:те)?|добрый день|уважаем(?:ый|ая)|дорог(?:ой|ая)|спасибо"
)
_FAREWELL = (
    r"\b(?:regards|sincerely|faithfully|truly|respectfully|warmly|cheers|best wishes|gr(?:ü|ue)(?:ß|ss)en?|gruß"
    r"|cordialement|salutations|amicalement|saludos?|atentamente|saluti|atenciosamente|cumprimentos|abraços?"
    r"|groet(?:en)?"
    r"|pozdrawiam|poważaniem|hälsningar|hilsen)|с уважением"
)
_CLOSING = (
    r"\b(?:best|thanks(?: again| in advance| a lot)?|thank you|yours|love|take care|danke|merci|gracias|grazie|mfg|lg"
    r"|thx|br|talk soon|speak soon|warm wishes|vielen dank|bien à vous|bedankt|obrigad[oa])"
)
_TITLED = (
    r"\b(?:(?:Mr|Mrs|Ms|Mx|Dr|Prof|Mme|Mlle|Sra?|Srta|Dra|Sig(?:\.ra)?|Dott(?:\.ssa)?|Dhr|Mevr)\.? |(?:mrs?|dr"
    r"|MRS?|DR)\. "
    r"|(?:Miss|Herrn?|Frau|Monsieur|Madame|[Ss]eñor(?:a|ita)?|[Ss]enhora?|[Ss]ignora?|[Mm]eneer|[Mm]evrouw|Pani) )"
    r"|[a-z] ms\. |[Гг]оспо(?:дин|жа) "
)

CLIENTS = (
    r"customer|client|patient|guest|passenger|travell?er|employee|applicant|candidate|student|member|caller|sender"
    r"|recipient|beneficiary|payee|payer|(?:card|account|policy)[ _]?holder|holder|contact|tenant|buyer|attendee|person"
    r"|(?:reported|requested|submitted|created|approved)[ _]?by|assigned[ _]?to|reporter"
    r"|owner|assignee|requester|guardian|spouse|kunde|cliente|paciente|клиент"
)
# These can be programs too.
PEOPLE = f"{CLIENTS}|user|agent|driver"
# A field whose name says that it holds a person's.
NAME_FIELD = (
    r"(?:first|last|full|given|family|middle|maiden|legal|preferred|nick|sur|fore|your|billing|shipping)[ _-]?name"
    rf"|(?:{CLIENTS})(?:'s)?[ _-]?name|user's name|name on (?:the )?(?:card|account)|[fl]name"
    r"|(?:emergency|primary)[ _]?contact|contact[ _]?person|(?:co-authored|signed-off)-by"
    r"|(?:manager|doctor|reporter)[ _]?name"
    r"|(?:card|account)[ _]?holder|signed(?: by)?|attn|(?:vor|nach|familien)name|prénom|nom de famille|nom complet"
    r"|apellidos?|nombre completo|cognome|sobrenome|nome completo|(?:voor|achter)naam|imię|nazwisko|(?:för|efter)namn"
    r"|фамилия|фио|姓名|氏名|お名前|성명"
)
BARE_FIELD = r"name|nom|nombre|nome|naam|namn|navn|имя|名前|名字|이름"
# A field that may hold a person's name, or a firm's, a town's or a word.
PARTY_FIELD = rf"{PEOPLE}|from|to|cc|(?:user|agent|driver|display)[ _]?name"
IS = r"""(?:["'*]* ?[:：=]|>| [-|] )[ \t"'*]*"""
OPENS_LINE = r"(?:^|[\n,;.|({<]|\\n)[ \t>*\"'-]*"

_HAN = r"\x{3400}-\x{9FFF}々"
_KANA = r"\x{30A1}-\x{30FC}"
_CHINESE = rf"[{CHINESE_FAMILY_NAMES}]"
_KOREAN = rf"[{KOREAN_FAMILY_NAMES}][가-힣]{{2}}"
_JAPANESE = rf"[{_HAN}]{{1,5}}(?: [{_HAN}]{{1,3}})?|[{_KANA}]{{2,16}}"
_STOP = r"(?:[\s,.!;:，。！、；：]|$)"
_UNSPACED_CUES = [
    rf"(?:我叫|我的名字[是叫]|(?:姓名|名字|收件人|联系人|聯絡人)[:：是] ?)([{_HAN}]{{2,4}}?){_STOP}",
    rf"(?:我叫|我的名字[是叫])({_CHINESE}[{_HAN}]{{1,2}})",
    rf"(?:我是|[你您]好[，,]? ?|亲爱的|尊敬的)({_CHINESE}[{_HAN}]{{1,2}}?)(?:先生|女士|小姐|{_STOP})",
    rf"({_CHINESE}[{_HAN}]{{0,2}}?)(?:先生|女士|小姐|[，,]? ?[你您]好)",
    rf"(?:名前は|(?:氏名|名前)[:：] ?)、?({_JAPANESE})(?:です|と|{_STOP})",
    rf"({_JAPANESE}) ?(?:と申します|といいます|と言います|さん|様|さま)",
    rf"(?:(?:제|내) 이름은 |(?:이름|성명) ?: ?)([가-힣]{{2,4}}?)(?:입니다|이에요|예요|이고|이야|{_STOP})",
    rf"저는 ({_KOREAN})(?:입니다|이?라고)",
    rf"(?:^|[^가-힣])({_KOREAN}) ?(?:고객님|님|씨)",
]
_UNSPACED_TRIGGER = (
    "我叫|我是|名字|姓名|收件人|联系人|聯絡人|[你您]好|亲爱的|尊敬的|先生|女士|小姐|名前|氏名|と申します|といいます|と言います|さん|様|さま"
    "|이름|성명|저는|님|씨"
)
_UNSPACED_WORDS = re.compile(
    r".*(?:客|皆|各位|担当|者|[母父兄姉奥娘子屋]\Z|[仕同多模異一神王]\Z|ユーザー|什么|什麼|的|了|们|們|[学學]生"
    r"|老师|高兴|程序"
    r"|선생|고객|사장|부모|이용자|담당|사용자|한국인|관리자|주인|무엇|뭐|何\Z(?<=.{1}))"
)


_WORD_BYTES = bytes([*range(ord("A"), ord("Z") + 1), *range(ord("a"), ord("z") + 1), *range(0x80, 0x100)])
_WIDE_COLON = "：".encode()
_GREETED = re.compile(rf"(?i)(?:{_GREETING})\b[^.!?]*[.!,]? \Z")
_HELLO = re.compile(rb"(?i)(?:hi|hey|hello|dear|hallo|hola|bonjour) ")
_OFTEN_NO_ONE = re.compile(rb"(?i)sorry|goodbye")
_SCHOLAR = re.compile(rb"(?i)dr|prof")
_IS_A = re.compile(r" (?:is|was) (?:an?|the|known|considered|regarded|born|famous) ")
_THE_ANSWER_IS = re.compile(r"\bThe [^.!?]* (?:is|was) \Z")
_PERSONAL = re.compile(r"(?i)\b(?:i|me|my|we|us|our|you|your|please|patient|doctor|physician|appointment)\b")
_IT_IS = re.compile(rb"(?i)it|c['\xe2]|\xd0|\xd1")
_REST_OF_HEADER = re.compile(r"[^|\n]*\|.*\n[| :]*---")
_TIME_OF_DAY = re.compile(rb"[AP]M ")
_OF_A_THING = re.compile(
    rb"(?i)my (?:company|business|shop|store|brand|product|project|team|domain|host|server|file|table|app|bank|plan)"
)
_MID_SENTENCE = re.compile(rb"[A-Za-z] ")


class _Name(NamedTuple):
    span: Span
    text: str
    words: list[str]  # In lower case.
    after: str

    @property
    def is_known(self) -> bool:
        return self.words[0].partition("-")[0] in GIVEN_NAMES

    @property
    def is_adjective(self) -> bool:
        return _ADJECTIVE.fullmatch(self.words[0]) is not None

    @property
    def is_possessive(self) -> bool:
        return self.after.startswith(("'s", "’s"))

    @property
    def ends_clause(self) -> bool:
        return _CLAUSE_END.match(self.after) is not None

    @property
    def is_whole(self) -> bool:
        """Whether what follows could follow an introduction."""
        return self.ends_clause or _GOES_ON.match(self.after) is not None


def _read(data: bytes, start: int) -> _Name | None:
    """The words that could be a name. If the first is in lower case, so may the others be."""
    text = text_after(data, start)
    first = place = end = title.end() if (title := _TITLE.match(text)) else 0
    words: list[str] = []
    any_case = text[first : first + 1].islower()
    while len(words) < _MAX_WORDS and (found := _WORD.match(text, place)):
        word = found[0].lower()
        ends_name = words and word in WORDLIKE_FAMILY_NAMES and found[0].istitle() and _ends_name(text, found.end())
        if (word in NOT_NAMES and not ends_name) or word in TITLES:
            break
        if not (words and word in PARTICLES and found[0].islower()):
            if not any_case and found[0].islower():
                break
            words.append(word)
            end = found.end()
        place = found.end() + (text[found.end() : found.end() + 1] == " ")
    if not words or (len(words[0]) == 1 == len(words)):
        return None
    return _Name(
        (start + len(text[:first].encode()), start + len(text[:end].encode())), text[first:end], words, text[end:]
    )


def _ends_name(text: str, place: int) -> object:
    return _CLAUSE_END.match(text, place) or _GOES_ON.match(text, place)


def _is_heading(name: _Name) -> object:
    """In a table's first row, what follows "| Name |" is the next column's heading."""
    return not name.is_known and _REST_OF_HEADER.match(name.after)


def _after_cue(is_name: Callable[[_Name, bytes, int], object]) -> Callable[[bytes, Match], Iterator[Span]]:
    """For a pattern that ends within the first word of a name. `is_name` also gets the text and the cue's place."""

    def confirm(data: bytes, match: Match) -> Iterator[Span]:
        cue, end = match.span()
        start = cue + len(data[cue:end].replace(_WIDE_COLON, b":::").rstrip(_WORD_BYTES))
        if (name := _read(data, start)) and is_name(name, data, cue) and not _is_heading(name):
            yield name.span

    return confirm


def _is_stated(name: _Name, data: bytes, cue: int) -> object:
    if not name.text.islower() or name.is_known:
        return True
    return len(name.words) <= 3 and name.is_whole and not name.is_adjective


def _is_own(name: _Name, data: bytes, cue: int) -> object:
    return not _OF_A_THING.match(data, cue) and _is_stated(name, data, cue)


def _is_speaker(name: _Name, data: bytes, cue: int) -> object:
    if name.is_known or name.is_possessive:
        return name.is_known
    return (len(name.words) > 1 or name.is_whole) and not (
        name.text.isupper() or name.text.islower() or name.is_adjective
    )


def _is_presented(name: _Name, data: bytes, cue: int) -> object:
    if _SPEAKING.match(name.after):
        return True
    if not name.is_whole or name.text.islower():
        return name.is_whole and len(name.words) == 1
    if _GREETED.search(text_before(data, cue)[-32:]):
        return _is_speaker(name, data, cue)
    # "It's Isaac Newton." may answer a question.
    return not _IT_IS.match(data, cue) and (name.is_known or (len(name.words) == 2 and _is_speaker(name, data, cue)))


def _is_greeted(name: _Name, data: bytes, cue: int) -> object:
    """Not so in "who sang Hey Jude", nor in "Hi, Marie Curie won which prizes?"."""
    greeting = data[cue : name.span[0]]
    if greeting[:1].isupper() and _MID_SENTENCE.search(data, max(0, cue - 2), cue):
        return False
    if not name.is_known and (name.text.islower() or name.is_adjective or _OFTEN_NO_ONE.match(greeting)):
        return False
    return name.ends_clause or (
        b"," not in greeting and not name.is_possessive and (name.is_known or _HELLO.match(greeting))
    )


def _is_signed(name: _Name, data: bytes, cue: int) -> object:
    return _LINE_END.match(name.after) and (name.is_known or not name.after.startswith(","))


def _is_titled(name: _Name, data: bytes, cue: int) -> object:
    """An encyclopedia has doctors too: "Dr. Salk is known for his vaccine"."""
    if not _SCHOLAR.match(data, cue):
        return True
    before = text_before(data, cue)
    return not (_IS_A.match(name.after) or _THE_ANSWER_IS.search(before)) or _PERSONAL.search(before + name.after)


def _is_filled_in(name: _Name, data: bytes, cue: int) -> object:
    """In code, what follows `first_name =` is no one's."""
    field = data[cue : name.span[0]]
    is_code = name.text.islower() and (b"_" in field or b"=" in field) and field[-1] not in b"\"'"
    return name.is_known or (not is_code and _is_stated(name, data, cue))


def _is_listed(name: _Name, data: bytes, cue: int) -> object:
    return name.is_known or (not name.text.islower() and (len(name.words) > 1 or name.ends_clause))


def _is_party(name: _Name, data: bytes, cue: int) -> object:
    """A town can have a person's given name, as in "To: Sofia"."""
    is_place = data[cue : name.span[0]].lower().strip(b" \n\t>*\"'-:=,;.|({") in (b"from", b"to")
    return name.ends_clause and len(name.words) > (is_place or not name.is_known)


def _fields(is_name: Callable[[_Name, bytes, int], object]) -> Callable[[bytes, Match], Iterator[Span]]:
    """A form may put the family name first, and a comma after it."""
    first = _after_cue(is_name)

    def confirm(data: bytes, match: Match) -> Iterator[Span]:
        for start, end in first(data, match):
            rest = _read(data, end + 2) if data.startswith(b", ", end) and b" " not in data[start:end] else None
            yield start, rest.span[1] if rest and rest.text.istitle() and _LINE_END.match(rest.after) else end

    return confirm


in_a_form = _fields(_is_listed)


def _could_be_name(text: str) -> bool:
    words = text.lower().split()
    return words[0] in GIVEN_NAMES or (NOT_NAMES.isdisjoint(words) and not _ADJECTIVE.fullmatch(words[0]))


def _captured(data: bytes, match: Match) -> Iterator[Span]:
    if _could_be_name(match[match.lastindex].decode()):
        yield match.span(match.lastindex)


def _correspondent(data: bytes, match: Match) -> Iterator[Span]:
    """In a quoted mail the time comes first, as in "at 9:14 AM Ada Byron wrote:"."""
    start, end = match.span(match.lastindex)
    time = _TIME_OF_DAY.match(data, start)
    start = time.end() if time else start
    if _could_be_name(data[start:end].decode().replace(",", "")):
        yield start, end


def _unspaced(data: bytes, match: Match) -> Iterator[Span]:
    start, end = match.span(match.lastindex)
    if not _UNSPACED_WORDS.match(data[start:end].decode()):
        yield start, end


_CAPITAL_OR_GIVEN = rf"(?:{CAPITAL}|{_GIVEN}\b)"
_KNOWN = "(?:{})".format("|".join(sorted(name.title() for name in GIVEN_NAMES)))
_FULL = rf"{CAPITAL}{LETTER}+(?:[ -]{CAPITAL}{LETTER}*\.?){{1,3}}"
_SIGN_OFF = rf"(?i:{_FAREWELL})[,.!]?|(?i:{_CLOSING})(?:,|[.!]? *\r?\n)|(?m:^)-- ?\r?\n"
# A speaker in a transcript, "Anna here", a name after a dash at the very end, and one that a courtesy ends with.
_OTHER_CUES = [
    rf"(?m:^)({_KNOWN}): ?[\"A-Z]",
    rf"\d:\d\d\] ({_KNOWN} {CAPITAL}{LETTER}+): |\bAgent \(({CAPITAL}{LETTER}+|{_FULL})\):",
    rf"\b(?:Hi|Hello|Hey)(?: \w+)?[,!] ({_FULL}) here\b",
    rf"\b(?:Hi|Hello|Hey|Dear) \S+ (?:and|&) ({CAPITAL}{LETTER}+)[,!\r\n]",
    rf"(?:(?m:^)|[.!,] )(?:({_KNOWN}) here\b|({CAPITAL}{LETTER}+) speaking[,.])",
    rf"(?:[^\"”]\n|[.!?] )[-–—~] ?({_KNOWN}(?: {CAPITAL}{LETTER}+)?)\s*$",
    rf"(?:[Tt]hank|[Ss]orry|re welcome)[^.!?,\n]*, ({CAPITAL}{LETTER}+)[.!]",
]
_MAILBOX = r'"? <[^\s<>]*[@\x00][^\s<>]*>'
_CORRESPONDENTS = [
    rf'(?:From|To|Cc): "?({CAPITAL}{LETTER}+, {CAPITAL}{LETTER}+){_MAILBOX}',
    rf"({_FULL}){_MAILBOX}",
    rf"\bOn [^\n]{{0,20}}\d[^\n]{{0,20}}? ({_FULL}) wrote:",
]
_OTHER_TRIGGER = (
    r"\b(?:Hi|Hello|Hey|Dear)[ ,!](?:\S+ (?:and|&) |[^.\n]* here )|\d\] \S+ \S+: |Agent \(|"
    rf"(?m:^){_KNOWN}:|[a-z] (?:here|speaking)[,.!]|[\n ][-–—~] ?{_KNOWN}\b"
    rf"|(?:[Tt]hank|[Ss]orry|re welcome)[^.!?,\n]*, {CAPITAL}[^ ]*[.!]"
)

RULES = [
    Rule("name", rf"(?i:{_MY_NAME}):? +{LETTER}", _after_cue(_is_own)),
    Rule("name", rf"(?i:\b(?:{NAME_FIELD})|фамилия|фио){IS}{LETTER}", _fields(_is_filled_in)),
    Rule("name", rf"(?:{_TITLED}){CAPITAL}|(?:\b(?:mrs?\.?|dr\.)|[a-z] ms\.) [a-z]", _after_cue(_is_titled)),
    Rule("name", rf"(?i:{_I_AM}) {_CAPITAL_OR_GIVEN}", _after_cue(_is_speaker)),
    Rule("name", rf"(?i:{_THIS_IS}) {_CAPITAL_OR_GIVEN}", _after_cue(_is_presented)),
    Rule("name", rf"(?i:\bthe (?:customer|caller|patient|guest|user) is) {CAPITAL}", _after_cue(_is_party)),
    Rule("name", rf"(?i:{_GREETING}),? {_CAPITAL_OR_GIVEN}", _after_cue(_is_greeted)),
    Rule("name", rf"(?:{_SIGN_OFF})[\s>-]*{_CAPITAL_OR_GIVEN}", _after_cue(_is_signed)),
    Rule(
        "name",
        rf"{OPENS_LINE}(?:(?i:(?:{BARE_FIELD}|{PARTY_FIELD})s?{IS}){_GIVEN}\b|(?i:(?:{CLIENTS})s?{IS}){CAPITAL})",
        _after_cue(_is_party),
    ),
    Rule("name", "|".join(_OTHER_CUES), _captured, trigger=_OTHER_TRIGGER),
    Rule("name", "|".join(_CORRESPONDENTS), _correspondent, trigger=r" <[^\s<>]*@| wrote:"),
    Rule("name", "|".join(_UNSPACED_CUES), _unspaced, trigger=_UNSPACED_TRIGGER),
]
