import copy
import gzip
import io
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from context_broker.cli.main import app
from context_broker.core.errors import TooLarge
from context_broker.transfer import values
from context_broker.transfer.files import Source
from context_broker.transfer.importer import Importer
from tests.support.broker import chatter, said
from tests.support.exports import (
    CHATGPT,
    CLAUDE,
    LIBRECHAT_TREE,
    MEM0,
    MESSAGES,
    OPEN_WEBUI,
    SHAREGPT,
    lines,
    node,
)


def zipped(method=zipfile.ZIP_DEFLATED, **members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return data.getvalue()


FILES = {
    "ChatGPT in a ZIP": zipped(**{"x/conversations-000.json": lines(CHATGPT), "user.json": "{}"}),
    "Claude in UTF-16": json.dumps(CLAUDE, indent=1, ensure_ascii=False).encode("utf-16"),
    "a conversation a line": f"\r\n{lines({'messages': MESSAGES})}\r\n\r\n".encode("utf-8-sig"),
    "a message a line": gzip.compress(lines(*MESSAGES).encode()),
    "one array": lines(MESSAGES).encode("utf-16-le"),
    "an array of arrays": lines([MESSAGES]).encode(),
    "ShareGPT": lines(SHAREGPT).encode(),
}


def test_every_format_gives_the_same_conversation_and_a_second_run_adds_nothing(broker, bring):
    for name, content in FILES.items():
        first, second = (bring(content, "--user", name) for _ in range(2))
        assert (first["status"], second["added"]) == (0, {}), name
        assert first["added"] == second["already_there"] == {"conversations": 1, "messages": 4}
        [conversation] = broker.call("conv_search", user_id=name)["conversations"]
        asked, call, result, answer = broker.history(conversation["id"])
        assert [m["content"] for m in (asked, result, answer)] == ["I live in Málaga.", "2", "Two."]
        assert call["tool_calls"][0]["function"] == {
            "name": "python",
            "arguments": '{"input": "1+1"}',
        }
        if name.startswith("C"):
            assert (asked["created_at"], answer["created_at"]) == (
                "2023-11-14T22:13:22Z",
                "2023-11-14T22:13:29Z",
            )
            assert (
                first["skipped"]["reasoning"]
                == first["skipped"]["messages on replaced branches"]
                == 1
            )


def test_the_report_counts_in_plain_words(tmp_path):
    (file := tmp_path / "file").write_text(lines(CHATGPT))
    arguments = ["import", str(file), "--dry-run", "--url", "127.0.0.1"]
    shown = CliRunner().invoke(app, arguments).stdout
    assert "4 messages, 1 conversation\n" in shown and "1 message on replaced branches" in shown


def test_a_later_file_adds_only_what_is_new_and_lookalikes_stay_apart(bring):
    grown = copy.deepcopy(CHATGPT)
    grown[0]["mapping"]["more"], grown[0]["current_node"] = (
        node("answer", "user", "Thanks."),
        "more",
    )
    bring(lines(CHATGPT))
    assert bring(lines(grown))["added"] == {"messages": 1}
    alike = [{"messages": [*said("hi"), *said(f"Hello {n}.", role="assistant")]} for n in range(5)]
    assert bring(lines(*alike))["added"] == {"conversations": 5, "messages": 10}
    alike[1]["messages"] += said("More.")
    assert bring(lines(*reversed(alike)))["added"] == {"messages": 1}


def test_mem0_facts_keep_their_dates_and_a_further_page_is_warned_of(broker, bring):
    first, second = bring(lines(MEM0)), bring(lines(MEM0["results"]))
    assert first["added"] == second["already_there"] == {"facts": 2}
    assert "`next`" in first["warnings"][0] and second["warnings"] == []
    oldest = broker.memories(user_id="ana")[-1]
    assert (oldest["valid_from"], len(oldest["sources"])) == ("2023-11-14T14:13:20-08:00", 1)
    assert (
        "exactly 20"
        in bring(lines([{"memory": f"n{n}"} for n in range(20)]), "--dry-run")["warnings"][0]
    )


def test_a_bad_conversation_stops_no_other_and_fails_the_run(broker, bring):
    looped = {"id": "l", "current_node": "a", "mapping": {"a": node("a", "user", "x")}}
    odd = {"messages": said("nul\x00 half\ud83d " + "long " * 70_000)}
    text = (
        f'{lines(looped, {"messages": said([5])})}\n{{"broken": \n{json.dumps(odd)}\n{{"what": 1}}'
    )
    report = bring(text)
    assert (report["status"], report["added"]) == (1, {"conversations": 1, "messages": 1})
    for cause, failure in zip(
        ("ancestors", "content", "line 3", "known format"), report["failures"], strict=True
    ):
        assert cause in failure


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lines(SHAREGPT)[:-1], "cut short"),
        (" ", "empty"),
        (lines({"messages": said([5])}), "message 1: content"),
        (lines({"memory": None}), "no text"),
        (zipped(zipfile.ZIP_BZIP2, **{"a.json": "[]"}).replace(b"BZh", b"???"), "damaged"),
        (lines(SHAREGPT).encode("latin-1"), "UTF-8"),
        (FILES["ChatGPT in a ZIP"][:200], "damaged"),
        (FILES["a message a line"][:-30], "damaged"),
        (zipped(**{"chat.html": ""}), "no conversations.json"),
        (lines({"format": "context-broker", "version": 99}), "Upgrade"),
    ],
    ids=lambda each: each if isinstance(each, str) and len(each) < 30 else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(tmp_path, bring, content, cause):
    report = bring(content, "--dry-run")
    assert report["status"] == 1 and cause in report["failures"][0]


@pytest.mark.parametrize("pack", [lambda text: zipped(**{"a.json": text}), gzip.compress])
def test_an_archive_is_read_up_to_its_limit_and_refused_past_it(tmp_path, pack):
    (file := tmp_path / "archive").write_bytes(pack(b" " * 100_000))
    assert [len(text.read()) for _, text in Source(file, 100_000).texts()] == [100_000]
    with pytest.raises(TooLarge, match="99,999 bytes"):
        [text.read() for _, text in Source(file, 99_999).texts()]


def test_a_dry_run_estimates_tokens_and_stores_nothing(broker, bring):
    report = bring(lines(*chatter(600)), "--dry-run")
    assert report["added"] == {"conversations": 1, "messages": 600}
    assert (
        10_000 < report["estimated_tokens"]["embedding"] < report["estimated_tokens"]["extraction"]
    )
    assert broker.dump()["messages"] == []


def test_an_interrupted_import_resumes(broker, bring, tmp_path):
    (file := tmp_path / "long").write_text(lines(*chatter(600)))

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Importer(broker.call, None, interrupt).run(Source(file))
    report = bring(file.read_text())
    assert (report["added"], report["already_there"]["messages"]) == ({"messages": 100}, 500)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from([CHATGPT, CLAUDE, MESSAGES, SHAREGPT, MEM0, OPEN_WEBUI, LIBRECHAT_TREE]),
    JSON,
    st.randoms(),
)
def test_any_value_in_any_place_is_read_or_reported(tmp_path_factory, sample, odd, random):
    holder = sample = copy.deepcopy(sample)
    while True:
        key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not isinstance(holder[key], dict | list) or not holder[key] or random.random() < 0.25:
            break
        holder = holder[key]
    holder[key] = odd
    (file := tmp_path_factory.getbasetemp() / "odd.json").write_text(json.dumps(sample))
    (importer := Importer(None, None)).run(Source(file))
    assert (
        importer.report.formats
        or importer.report.failed
        or +importer.report.skipped
        or importer.report.warnings
    )


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.dictionaries(
            st.text(), JSON.filter(lambda v: "N" not in json.dumps(v) and "I" not in json.dumps(v))
        )
    ),
    st.integers(1, 9),
    st.booleans(),
)
def test_values_are_the_same_wherever_the_reads_end(records, size, as_array):
    text = (
        json.dumps(records, indent=1)
        if as_array or not records
        else "\n".join(map(json.dumps, records))
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(values, "READ_CHARS", size)
        assert [each.value for each in values.values(io.StringIO(text))] == records
