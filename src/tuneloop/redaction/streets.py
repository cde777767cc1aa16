"""Street addresses. A pattern finds a distinctive part, and the match is then extended both ways."""

import re
from collections.abc import Iterator

from tuneloop.redaction.rules import CAPITAL, Match, Rule, Span, text_after, text_before
from tuneloop.redaction.vocabulary import CAPITALS, COMMON_WORDS, PARTICLES, TITLES, any_of, word_set

_LETTER = r"[A-Za-z\x{C0}-\x{24F}\x{386}-\x{4FF}'’-]"
_WORD = rf"(?:{_LETTER}+|{_LETTER}{{1,2}}\.)"
_PROPER = rf"{CAPITAL}(?:{_LETTER}*|{_LETTER}?\.)"
_ORDINAL = r"\d+(?:st|nd|rd|th)"
_NUMBER = r"\d{1,5}[A-Za-z]?\b"
_PARTICLE = any_of(PARTICLES | {"z", "dels", "degli", "delle"})

# English puts these last. The second lot are everyday words unless they have a capital letter.
_ENGLISH = r"street|st|road|rd|avenue|ave|boulevard|blvd|lane|ln|crescent|terrace|parkway|pkwy|highway|hwy"
_ENGLISH_PROPER = (
    r"Drive|Dr|Way|Place|Pl|Court|Ct|Close|Square|Sq|Circle|Cir|Trail|Plaza|Gardens|Grove|Row|Mews|Walk|Parade|Alley"
    r"|Loop|Pike|Turnpike|Quay|Wharf|Heights|Hill|Ridge|Crossing|Esplanade|Str|Av|DRIVE|DR|WAY|PL|CT"
)
# Germanic and Finnic languages join these to the name.
_ENDINGS = (
    r"stra(?:ß|ss)e|str\.|weg|gasse|platz|allee|damm|ufer|chaussee|straat|laan|plein|gracht|kade|dreef|singel|vej|gade"
    r"|stræde|vägen|väg|gatan|gränd|veien|vegen|gata|stien|katu|[ni]tie|kuja|polku|str(?:æ|ae)ti|braut|vegur"
)
_AFTER_NAME = r"stra(?:ß|ss)e|str\.|weg|gasse|platz|allee|damm|vei|vej|väg|gata|tee|cesta|ulica|улица|проспект"
_HUNGARIAN = r"u\.|utca|út|útja|tér|körút|krt\.|rkp\.|rakpart"
# Romance and Slavic languages, and Greek, put these first.
_BEFORE_NAME = (
    r"\b(?:(?i:rue|avenue|avenida|avda\.?|av\.|boulevard|bd\.?|chemin|impasse|allée|quai|calle|carrer|carretera|paseo"
    r"|camino|rua|travessa|estrada|praça|alameda|viale|piazza|piazzale|vicolo|strada|ul\.|ulica|aleja|jalan|jl\.)"
    r"|Via|Corso|Largo|Plaza (?:de|Mayor)|C/)|(?i:ул\.|улица|проспект|пр-т|переулок|пер\.|бульвар|шоссе|вул\."
    r"|οδός|λεωφόρος|λεωφ\.)"
)
_FRENCH = r"rue|avenue|av\.|boulevard|bd|chemin|impasse|allée|quai|place d[eu]s?|route d[eu]s?|cours d[eu]s?"
_BOX = r"(?:p\.? ?o\.? box|post office box|postfach|postbus|boîte postale|apartado|caixa postal|casella postale)"
_UNITS = word_set("apt apartment suite ste unit flat floor room appt apto box piso wohnung кв")
_LIVES_AT = (
    r"\b(?:(?:address|adresse|anschrift|dirección|indirizzo|endereço|adres|adress)(?: is| ist| lautet| est| es| è| é|:)"
    r"|address\? it(?: is|'s)"
    r"|(?:lives?|living|resides?|residing|located|situated) (?:at|on)|wohne (?:in der|am|im)"
    r"|j'habite au|vivo en)|адрес:"
)
_SENT_TO = (
    r"\b(?:(?:sen[dt]|ship(?:ped)?|deliver(?:ed)?|mail(?:ed)?|moved?|moving|address)(?: it| this| them)? to|lived? in)"
)
_NAME_AND_NUMBER = rf"{_PROPER} (?:(?:{_PROPER}|{_PARTICLE}) ){{0,3}}\d{{1,4}}[a-z]?\b"
_BRITISH_POSTCODE = r"[A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}\b"
_DISTINCTIVE = [
    rf"\b{_NUMBER},? (?:(?:{_WORD}|{_ORDINAL}) ){{1,4}}(?i:{_ENGLISH})\b",
    rf"\b{_NUMBER},? (?:(?:{_PROPER}|{_ORDINAL}) ){{1,4}}(?:{_ENGLISH_PROPER})\b",
    rf"\b(?i:flat) {_NUMBER},? {_NUMBER} {CAPITAL}{_LETTER}{{2,}}",
    rf"\b{_NUMBER},? place {_PROPER}",
    rf"\b{_NUMBER}(?: bis| ter)?,? (?i:{_FRENCH}) (?:{_PARTICLE} )*{_LETTER}+",
    rf"{_LETTER}(?i:{_ENDINGS}) {_NUMBER}|[a-z]str\.{_NUMBER}",
    rf"{_PROPER}[ -](?:(?i:{_AFTER_NAME})|gate),? {_NUMBER}",
    rf"{_LETTER}+ (?:{_HUNGARIAN}) \d+\.?",
    rf"(?:{_BEFORE_NAME}) ?(?:{_PARTICLE} )*(?:\d+ de )?{_PROPER}(?: (?:{_PROPER}|{_PARTICLE})){{0,4}},? "
    rf"(?:n[º°o]\.? ?|д\. ?|дом )?{_NUMBER}",
    rf"\b(?:rue|calle|rua|avenida|ul\.) (?:{_WORD} ){{1,4}}{_NUMBER}",
    rf"{_PROPER} {_NUMBER}(?:,\s|\n)\s*"
    rf"(?:\d{{5}}|\d{{4}}(?: ?[A-Z][A-Z])?|\d\d-\d{{3}}|\d{{3}} \d\d) {CAPITAL}{_LETTER}+",
    rf"\b{_NUMBER} (?:{_PROPER} ){{0,3}}{_PROPER}[,\n]\s*(?:{_PROPER},? ){{1,3}}[A-Z][A-Z] \d{{5}}\b",
    rf"\b{_NUMBER},? (?:{_PROPER},? ){{1,5}}{_BRITISH_POSTCODE}",
    rf"(?:{_PROPER},? ){{1,4}}(?:Lane|Road|Street), (?:{_PROPER},? ){{1,3}}{_BRITISH_POSTCODE}",
    rf"\b{_NUMBER} [NSEW] \d+ [NSEW]\b",
    rf"(?i:\b{_BOX} \d+)",
    # The United States' forces.
    r"(?i:\b(?:(?:psc|cmr|unit) \d+,? box \d+|us(?:s|ns|nv|cgc) [^\s\x00]+)[,\s]+[adf]po,? a[aep] \d{5}\b)",
]
# This needs a street before or after it.
_FLAT = r"(?:^|\.?[,\s][\s>]*)(?i:apt|apartment|suite|ste)\.? #?\d+[A-Za-z]?\b"
_CUED = (
    rf"(?i:{_LIVES_AT}):?\s+(?:{_NUMBER} (?:{_NUMBER} )?{CAPITAL}{_LETTER}{{2}}{_LETTER}*|{_NAME_AND_NUMBER})"
    rf"|(?i:{_SENT_TO}):?\s+{_NUMBER} {_NAME_AND_NUMBER}"
)
# All triggers share one automaton, which would grow several times over if it had to count words.
_TRIGGER = "|".join(
    [
        rf"\d[A-Za-z]{{0,2}},? (?:[^\sa-z]\S* (?:{_PARTICLE} )?)+(?:(?i:{_ENGLISH})|{_ENGLISH_PROPER})\b",
        rf"\d[a-z]{{0,2}},? [a-z]+ (?:[a-z]+ )?(?:{_ENGLISH})\b",
        rf"\d(?:[A-Za-z]| bis| ter)?,? (?:(?i:{_FRENCH}) |place [^a-z])",
        rf"(?:{_ENDINGS}|[ -](?i:{_AFTER_NAME}|gate),?| (?:{_HUNGARIAN})|STRASSE|WEG) \d|str\.\d",
        rf"(?i:\b(?:{_BOX}|apt\.?|apartment|suite|flat|ste\.?|[adf]po,? a[aep])) #?\d",
        rf"(?:{_BEFORE_NAME})[ A-Z][^\d\n,]*,? (?:д\. ?|дом |n[º°o]\.? ?)?\d",
        r"[a-z] \d+[a-z]?[,\n]\s*\d[\d -]{3}|[A-Z][A-Z] \d{5}",
        rf"[a-z],? {_BRITISH_POSTCODE}|\d [NSEW] \d",
        rf"(?i:{_LIVES_AT}):?\s+(?:[^\sa-z]\S* (?:{_PARTICLE} )*)*\d|(?i:{_SENT_TO}):?\s+\d+ {CAPITAL}",
    ]
)

_FLAT_WORDS = ("apt", "apartment", "suite", "ste")
_IS_BOX = re.compile(rf"(?i){_BOX}|psc |cmr |unit |us[snc]")
_CUE = re.compile(rf"(?i:{_LIVES_AT}|{_SENT_TO}):?\s+")
_IN_STREET_NAMES = word_set("a e à en via str apt suite first long dr don sir march die na les")
_NOT_STREETS = (COMMON_WORDS | TITLES | word_set("mile miles km star page chapter version gb")) - _IN_STREET_NAMES
_COUNTED = re.compile(r"\d+ (?:way|lane|[MT]B) |.* (?:Hard|Flash|USB) Drive")
_NUMBERED = re.compile(rb"(?i)\b(?:step|day|top|series|season|episode|chapter|version) \Z")
_STREET_AFTER = re.compile(rf",? \d{{1,5}} [{CAPITALS}]\w{{2,}}")
_YEAR = re.compile(r"(?:19|20)\d\d ")
_BEFORE_YEAR = ("in ", "In ", "since ", "the ", "The ", "of ")
_HOUSE_NUMBER = re.compile(r"#?\d{1,5}(?:[-/]\d{1,4})?[A-Za-z]?,?")
_NAME_WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*|[^\W\d_]{1,2}[./]|Avda\.")
_NOT_IN_A_WORD = re.compile(r"[^\w’/-]")
_PIECE = re.compile(
    r"(?P<gap>(?:\.(?=,|\s+(?i:apt|suite)\b| \d+[ ,\n]))?(?: -(?= [A-Z]))?[ ,]*+(?:\r?\n[ >,\t]*+){0,2}+)(?<![\w)])(?:"
    r"(?P<word>St\.|[^\W\d_]++(?![.]? ?#?[A-Z]?\d)(?:[-'’][^\W\d_]++)*+|\([^\W\d_]++\))"
    rf"|(?P<unit>(?i:{any_of(_UNITS)}\.? ?#?|#)[A-Za-z]?\d++[A-Za-z]?|\d\d?(?:st|nd|rd|th) (?i:floor))"
    r"|(?P<postcode>\d{4} ?[A-Z]{2}|\d{4,6}(?:-\d{3,4})?|\d{3} \d\d|\d\d-\d{3}"
    r"|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d)"
    r"|(?P<number>\d{1,3}[a-zºª°]?)"
    r"|(?P<last_word>[^\W\d_]++)"
    r")(?![\w@%]|:|[-./]\d)"
)
_LINE_ENDS = re.compile(r"[.,\r\n]| [A-Z]|\Z")
_ABBREVIATIONS = (b" St", b" Ave", b" Rd", b" Dr", b" Blvd", b" Ln", b" Ct")
_MAX_PIECES = 16
_CONTEXT_BYTES = 200

_CORNER = re.compile(
    rf"((?:(?:[{CAPITALS}\d][\w'’-]*|{_PARTICLE})\.? ){{1,5}})(?:and|&)((?: [{CAPITALS}\d][\w'’-]*){{1,5}})"
)
_HAN = r"[\x{3400}-\x{9FFF}]"
_UNSPACED = [
    rf"(?:{_HAN}{{2,3}}省)?(?:{_HAN}{{2,3}}市)?(?:{_HAN}{{1,4}}[区區县縣镇])?{_HAN}{{1,5}}(?:路|街|大道|巷|胡同)(?:{_HAN}段)?"
    r"(?:\d+[巷弄])* ?\d+ ?[号號](?:院|楼)?(?: ?\d+(?:号楼|单元|[栋幢楼樓层室]))*",
    rf"(?:〒? ?\d{{3}}-\d{{4}}\s?)?{_HAN}{{1,8}}[市区町村郡][\x{{3400}}-\x{{9FFF}}\x{{30A1}}-\x{{30FC}}]{{1,10}} ?"
    r"(?:\d+丁目(?:\d+(?:番地?|-)?)?(?:\d+号?)?|\d+番地?\d*号?|\d+(?:-\d+){1,3})",
    r"(?:[가-힣]+[시도] |서울 "
    r"|부산 )?(?:[가-힣]+[시구군] ){1,2}[가-힣\d]+[로길동] ?\d+(?:번?길 ?\d+)?(?:-\d+)?(?:,? \d+[동호층])*",
]
_UNSPACED_TRIGGER = r"[路街道巷同段弄] ?\d+ ?[号號]|\d(?:丁目|番)|[^\x00-\x7f] ?\d+-\d|[로길동] ?\d"


def _address(data: bytes, match: Match) -> Iterator[Span]:
    start, end = match.span()
    found = data[start:end].decode()
    if found[0] in ".,\t\r\n " or (start == 0 and found.split()[0].lower().rstrip(".") in _FLAT_WORDS):
        if (first := _street_before(data, start)) is not None:
            yield first, _end(data, end, listed=True)
        elif street := _STREET_AFTER.match(text_after(data, end)):
            yield end - len(found.lstrip(".,>\t\r\n ").encode()), _end(data, end + len(street[0].encode()), listed=True)
        return
    if cue := not found[0].isdigit() and _CUE.match(found):
        start, found = start + len(cue[0].encode()), found[cue.end() :]
    if not _NOT_STREETS.isdisjoint(found.replace(" The ", " ").lower().split()) and not _IS_BOX.match(found):
        return
    if _COUNTED.match(found) or (found[0].isdigit() and _NUMBERED.search(data, max(0, start - 8), start)):
        return
    if not cue and _YEAR.match(found) and text_before(data, start).endswith(_BEFORE_YEAR):
        return
    yield start if cue else _start(data, start, named=not found[0].isdigit()), _end(data, end, listed=False)


def _street_before(data: bytes, unit: int) -> int | None:
    """Where the words and numbers before a flat's number begin, if there are both."""
    words = text_before(data, unit).rpartition("\n")[2].split(" ")
    kept = _count_words(words, named=True, trailing=True)
    street = " ".join(words[len(words) - kept :]).lstrip(">")
    if kept < 2 or not any(map(str.isdigit, street)) or not any(map(str.isalpha, street)):
        return None
    return unit - len(street.encode())


def _start(data: bytes, start: int, *, named: bool) -> int:
    *words, part = text_before(data, start).rpartition("\n")[2].lstrip(">").split(" ")
    joined = _NOT_IN_A_WORD.split(part)[-1]
    if len(joined) == len(part) and (kept := _count_words(words, named=named, trailing=False)):
        joined = " ".join([*words[-kept:], joined])
    return start - len(joined.encode())


def _count_words(words: list[str], *, named: bool, trailing: bool) -> int:
    """How many of the last words belong to the address: more of the street's name, its numbers, and a flat's."""
    kept, numbers = 0, int(not named)
    for count, word in enumerate(reversed(words[-8:]), 1):
        if _HOUSE_NUMBER.fullmatch(word := word.lstrip(">")):
            if word[-1] == "," and (count < 2 or words[-count - 1 :][0].lower().rstrip(".") not in _UNITS) and kept:
                break
            kept, named, numbers = count, named and trailing, numbers + 1
        elif numbers and word.lower().rstrip(".") in _UNITS:
            return count
        elif not named or word.lower() in _NOT_STREETS or not _NAME_WORD.fullmatch(word):
            break
        else:
            trailing = False
            if kept == count - 1 and (word[0].isupper() or word in PARTICLES):
                kept = count
    return kept


def _end(data: bytes, end: int, *, listed: bool) -> int:
    """Takes the flat, the town and the postcode. A word on a new line or in lower case counts if one of those follows.

    After a flat's number (`listed`), the next lines are known to be the address's.
    """
    text = text_after(data, end, _CONTEXT_BYTES)
    place = kept = 0
    sure, posted, lower = True, False, False
    if text.startswith(". ") and data.endswith(_ABBREVIATIONS, 0, end):
        place, sure = 1, False
    for _ in range(_MAX_PIECES):
        if not (piece := _PIECE.match(text, place)):
            break
        place, kind, new_line = piece.end(), piece.lastgroup, "\n" in piece[1]
        if kind == "word" or kind == "last_word":
            word = piece[kind]
            if word.lower() in _NOT_STREETS and not (
                len(word) == 2 and word.isupper() and (sure or kind == "last_word" or new_line)
            ):
                break
            if lower := word.islower():
                if posted and word not in PARTICLES:
                    break
                sure = sure and word in PARTICLES
            elif (new_line and (posted or not listed)) or "-" in piece[1]:
                sure = False
            elif sure:
                kept = place
        elif kind == "unit":
            kept, sure, listed = place, True, True
        elif kind == "postcode":
            if posted or (lower and len(piece["postcode"]) < 5):
                break
            kept, sure, posted = place, True, kept > 0 or piece[1] != " "
        elif sure and piece[1] == " " and _LINE_ENDS.match(text, place):
            kept = place
    return end + len(text[:kept].encode())


def _corner(data: bytes, match: Match) -> Iterator[Span]:
    if corner := _CORNER.match(text_after(data, match.end())):
        yield match.start(), match.end() + len(corner[0].encode())


RULES = [
    Rule(
        "address",
        r"\b(?:the )?(?:corner|intersection) of ",
        _corner,
        trigger=r"(?:corner|intersection) of [A-Z\d\x{C0}-\x{42F}]",
    ),
    Rule("address", "|".join([_CUED, *_DISTINCTIVE, _FLAT]), _address, trigger=_TRIGGER),
    Rule("address", "|".join(_UNSPACED), trigger=_UNSPACED_TRIGGER),
]
