"""Text in a language that the embedder cannot read is judged by its words."""

import pytest

from tests.support.broker import said

# Unrelated messages; a question about none of them; and a question about the first.
LANGUAGES = {
    "German": (
        "Mein Hund heißt Bello.|Ich habe gestern die Küche gestrichen.|"
        "Die Miete ist im Mai gestiegen.|"
        "Was ist von der Feier noch übrig?|Wir fahren im Sommer an die Ostsee.|"
        "Der Drucker ist schon wieder kaputt.|Meine Schwester bekommt ein Kind.|Ich lerne Gitarre.",
        "Was ist die Hauptstadt von Peru?",
        "Wie heißt mein Hund?",
    ),
    "Spanish": (
        "Mi perro se llama Toby.|Ayer pinté la cocina de la casa.|"
        "El alquiler es más caro que antes.|"
        "¿Cuál es la hora de la cena?|En verano vamos a la playa.|La impresora no funciona.|"
        "Mi hermana espera un bebé.|Estoy aprendiendo a tocar la guitarra.",
        "¿Cuál es la capital de Perú?",
        "¿Cómo se llama mi perro?",
    ),
    "Chinese": (
        "我的狗叫豆豆。|我昨天粉刷了厨房。|五月的房租涨了。|钥匙是在哪里找到的？|夏天我们都去海边。|"
        "打印机又坏了。|我姐姐快生孩子了。|我在学一首吉他曲。",
        "秘鲁的首都是哪里？",
        "我的狗叫什么名字？",
    ),
    "Japanese": (
        "うちの犬の名前はポチです。|昨日台所を塗りました。|五月に家賃が上がりました。|鍵はどこですか？|"
        "夏は海に行きます。|プリンターがまた壊れました。|姉に子供が生まれます。|ギターを習っています。",
        "ペルーの首都はどこですか？",
        "犬の名前は何ですか？",
    ),
    "Swahili": (
        "Mbwa wangu anaitwa Simba.|Jana nilipaka rangi jikoni.|Kodi ya nyumba ni kubwa sana.|"
        "Chakula cha jioni ni kipi?|Tutaenda pwani wakati wa likizo.|Printa imeharibika tena.|"
        "Dada yangu ni mjamzito.|Ninajifunza kupiga gitaa.",
        "Mji mkuu wa Peru ni upi?",
        "Mbwa wangu anaitwa nani?",
    ),
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_unrelated_messages_stay_out_and_a_related_one_is_recalled(memory, broker, language):
    texts, unrelated, related = LANGUAGES[language]
    memory.earlier(*(texts := texts.split("|")))
    assert memory.added(unrelated) == ""
    assert broker.search(unrelated, related_only=True) == []
    assert [text for text in texts if text in memory.added(related)] == texts[:1]


def test_a_skill_is_offered_for_its_own_task_alone(memory, broker):
    description = "Как подготовить и выпустить новый релиз на сервер"
    broker.call("guidance_put", kind="skill", name="reliz", description=description)
    broker.settle()
    offered = [
        "reliz" in str(broker.call("route_task", user_message=task))
        for task in ("Как сварить суп на обед и не пересолить?", "Нужно выпустить релиз")
    ]
    assert offered == [False, True]


def test_a_multilingual_model_is_suggested_once_the_text_calls_for_it(memory, broker):
    memory.earlier("We adopted a greyhound in June.", "The boiler was serviced last week.")
    assert "languages" not in broker.call("providers_check")["checks"]
    memory.earlier(*LANGUAGES["German"][0].split("|"))
    assert "multilingual" in broker.call("providers_check")["checks"]["languages"]["detail"]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("새 차를 샀어요", "차"),
        ("집이 너무 작아요", "집을"),
        ("اشتريت السيارة أمس", "سيارة"),
        ("عندي سيارة جديدة", "السيارة"),
        ("وصلت بالقطار", "القطار"),
        ("המכונית שלי אדומה", "מכונית"),
        ("J'ai vendu l'appartement", "appartement"),
    ],
)
def test_a_word_is_found_under_its_particle_or_article(broker, text, query):
    broker.conversation(said(text, "날씨가 좋아요", "الجو جميل"))
    assert broker.search(query) == [text]


def test_a_date_alone_is_a_day_by_the_speakers_clock(broker):
    broker.conversation(said("The ferry left.", created_at="2026-03-10T07:30+11:00"))
    days = {day: {"date_from": day, "date_to": day} for day in ("2026-03-09", "2026-03-10")}
    assert [broker.search("ferry", **day) for day in days.values()] == [[], ["The ferry left."]]
    assert [len(broker.call("conv_search", **d)["conversations"]) for d in days.values()] == [0, 1]
    assert broker.search("ferry", date_to="2026-03-09T21:00Z") == ["The ferry left."]
