"""Word lists that tell a name from the words around it. All are in lower case."""

from collections.abc import Iterable


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def any_of(words: Iterable[str]) -> str:
    """A pattern that prefers the longest."""
    return "(?:{})".format("|".join(sorted(words, key=lambda word: (-len(word), word))))


# The inside of a character class, since Python's patterns have no name for capital letters.
CAPITALS = "A-Z" + "".join(filter(str.isupper, map(chr, [*range(0xC0, 0x530), *range(0x1E00, 0x1F00)])))
UNSPACED = "\u3041-\u30fa\u30fc\u3400-\u9fff々\uac00-\ud7a3"

# These stand inside the names of people and places.
PARTICLES = word_set(
    "al bin da das de dei del della den der des di do dos du el ibn la las le los nad ten ter van von y"
)

TITLES = word_set(
    """mr mrs ms miss mx dr doctor prof professor sir madam herr herrn frau monsieur madame mademoiselle mme mlle sr sra
    srta señor señora señorita doña senhor senhora dra sig signor signore signora dott dhr mevr meneer mevrouw heer
    pani panie господин госпожа"""
)

# Never part of a name or of a street's, even with a capital letter.
COMMON_WORDS = word_set(
    """a about above actually after again against ago all almost already also always am and another any anybody anyone
    anything are aren around as at away back bad be because been before behind below best between both but by can cannot
    could couldn did didn does doesn done down each either else even ever every everybody everyone everything few fine
    for from get give glad good got great had has hasn have haven having he hello help her here hers hey hi him his how
    however i if in inside instead into is isn it its just kind kindly know last let like look make many maybe me might
    mine more most much must my near need never next no nobody none nor not nothing now of off ok okay on once one only
    onto or other our out outside over own per please pls quite rather ready really regards same see she should since
    sincerely so some somebody someone something soon sorry still such sure tell than thank thanks that the their them
    then there these they this those though through to today tomorrow tonight too two under unless until up us very via
    want was wasn we welcome well were what when where whether which while who whom whose why with within without would
    yeah yes yesterday yet you your yours cheers dear
    monday tuesday wednesday thursday friday saturday sunday january february march july september october november
    december morning afternoon evening night minute minutes hour hours days week weeks month months year years
    account address admin administrator agent amount applicant assistant attn author billing bot boss buddy candidate
    card caller client colleague colleagues committee company contact customer customers date department desk dob email
    e-mail employee example fax folks friend friends guest guys hiring id inc invoice llc ltd madam manager member
    mobile
    name names number office order passenger patient people phone recipient ref reference sales sender service services
    staff student subject support system team tel telephone test ticket total user users valued world zip mom mum dad
    anonymous blank correct different empty false first full incorrect invalid long na null optional required short
    apt suite str string text true undefined unknown wrong ai api chatgpt gpt siri alexa copilot gemini google chatbot
    aber adresse alle auch auf aus bei bitte damen danke dass dein deine die ein eine es für gibt guten habe herren ich
    ihr ihre ist kann kunde kundin leute mein meine mit nach nicht oder sie und vielen welt wie wir zu zum zur zusammen
    à au avec bonjour ce comment dans est et il je les merci messieurs mon monde nous ou pas pour quel quelle sur
    tous tout
    un une vous buenas buenos cliente como cómo con cuál en equipo gracias hola mi mundo necesito para pero por que qué
    quiero señores tengo todos una yo e è grazie ho mio non sono tutti vorrei é em eu meu minha não obrigada obrigado
    pessoal tudo allemaal bedankt dat een het hoe ik klant met mijn naar niet voor dziękuję jak jest nie proszę och jag
    är tack а в вас вам всем вы где друзья и из как клиент коллеги мне мир мой моя на не по пожалуйста подскажите с
    спасибо у что это я"""
)

# Streets may be called these, but people are not.
NOT_NAMES = COMMON_WORDS | word_set(
    """alerts corp corporation engineering gmbh goodbye newsletter notifications plc premium urgent neukunde
    airbnb amazon apple ebay facebook github mastercard microsoft netflix paypal revolut spotify uber visa"""
)
# These family names are common words too, so they count only in a field for a name, or at a name's end.
WORDLIKE_FAMILY_NAMES = word_set("ai best he long na short so")

# Common given names. Where the words around a name leave doubt, as "this is" does, one of these settles it.
GIVEN_NAMES = word_set(
    """aaron abdul abdullah abigail ada adam adrian agnieszka ahmad ahmed aisha akira alan albert alberto alejandra
    alejandro aleksandr alessandro alex alexander alexandra alexei ali alice alicia alison amanda amelia amina amir amit
    amy ana ananya anders andre andrea andreas andrew andrzej andy angela anil anita anja ann anna anne annie anthony
    antoine antonio arjun arthur ashley astrid ava barbara beatriz ben benjamin beth betty bill bob brandon brenda brian
    bruce bruno camila camille carl carla carlos carmen carol caroline catherine charles charlie charlotte chen chiara
    chloe chris christian christina christine christopher cindy claire clara claudia craig cristina cynthia dan dana
    daniel daniela dave david deborah deepak denis dennis diana diane diego dmitri dmitry donald donna dorothy doug
    dylan eduardo edward elena elizabeth ella ellen emilia emily emma eric erik erin ethan eva fatima felipe felix
    fernando fiona francesca francesco francisco françois frank fred gabriel gabriela gary george giovanni giulia
    giuseppe grace greg hana hannah hans haruto harry hassan heather helen helena henry hiroshi hugo ian ibrahim igor
    ines ingrid irina isabel isabella ivan jack jacob jake james jamie jan jane janet jason javier jean jeff jennifer
    jenny jeremy jessica jill jim joan joanna joão joe johan johanna john jon jonas jonathan jorge jose josé joseph josh
    joshua juan judith julia julian julie jürgen justin karen karl kate katarzyna katherine katie keith kelly ken kenji
    kevin kim klaus kofi kwame kyle lars laura lauren lea lena leo leon liam linda lisa lorenzo louis louise luca lucas
    lucia lucía lucy luis lukas luke maja manuel marc marco marcus margaret maria maría marie marina mario mark marta
    martha martin mary mateo matt matteo matthew max maya megan mehmet mei melissa mia michael michelle miguel mike
    mohamed mohammed monica muhammad nadia nancy natalia natalie natasha nathan neha neil nicholas nick nicolas nicole
    nina noah nora olga oliver olivia omar oscar pablo paolo patricia patrick paul paula pedro pete peter petra philip
    pierre piotr pooja priya rachel rafael rahul raj rajesh ravi rebecca ricardo richard rob robert roberto roger rosa
    ruth ryan sabine sakura sally sam samantha samuel sandra sanjay sara sarah scott sean sebastian sergei sergio sharon
    simon sofia sophia sophie stefan stephanie stephen steve steven susan sven tanya tatiana teresa theo thomas tim
    timothy tina tom tomasz tony tyler valentina vanessa victor victoria vikram vincent vladimir walter wei wendy
    william wolfgang yuki yusuf zoe
    александр алексей анастасия андрей анна виктор владимир дмитрий екатерина елена иван игорь ирина максим мария михаил
    наталья николай ольга павел пётр светлана сергей татьяна юлия"""
)

# Names that are words too. Written in lower case, they are taken for the word.
ALSO_WORDS = word_set(
    """amber an angel april art august autumn baker ball banks bar bell ben berry best bill bird bishop black blue bob
    bond book brook brown bush buy can carol cash chance chase child chip church clay cliff cloud cook cross crystal
    dale dawn day dean don drew duke early earl east faith field fish ford forest fox frank free gates gene glass gold
    golden grace grant gray green grey guy hall hand hardy hazel he heath hill holly hood hope house hunt hunter ivy
    jack jade jan jean joy june key king knight lake lamb lance lane law lee lily little long love low major man mark
    marsh mason max may miles miller min moon north page park parks pat pay pearl penny pierce porter post power price
    ray read reed rice rich river rob robin rock rose ruby sandy sharp shepherd short sky small smart snow son song
    south spring star stone storm street strong sue summer sun swift victor violet wade walker wall ward waters wells
    west white wild will winter wise wolf wood woods young
    bauer berg fischer klein koch lang richter schwarz weiß blanc petit pierre blanco campo cruz flores luz mar paz rosa
    sol costa bianco rosso вера любовь надежда роман"""
)

# The family names of most people who write theirs in Chinese or Korean.
CHINESE_FAMILY_NAMES = (
    "王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫马馬朱胡郭何林罗羅高郑鄭梁谢謝宋唐许許韩韓邓鄧冯馮曹彭曾肖田董潘袁蔡蒋蔣余杜叶葉程魏"
    "苏蘇吕呂丁卢盧姚沈钟鍾姜崔谭譚陆陸范汪廖石金韦贾賈夏邹方熊孟秦邱侯江尹薛段雷龙史陶贺毛郝顾龚邵万钱戴严莫孔"
)
KOREAN_FAMILY_NAMES = "김이박최정강조윤장임한오서신권황안송류전홍고문양손배백허유남심노하곽성차주우구민"
