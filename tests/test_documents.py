"""JSON and YAML reading, and its limits on size, depth and alias expansion."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from repro import documents
from repro.documents import MAX_DEPTH, read_json, read_yaml
from repro.errors import SettingError

DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("abc é#:"),
    lambda children: st.lists(children) | st.dictionaries(st.text("abc"), children),
    max_leaves=20,
)


def write_file(text, encoding="utf-8"):
    Path("document").write_text(text, encoding)
    return Path("document")


def build_alias_chain(level_count, aliases_per_level):
    levels = (f"- &a{i + 1} [{', '.join([f'*a{i}'] * aliases_per_level)}]" for i in range(level_count))
    return "\n".join(["- &a0 x", *levels])


@given(DOCUMENTS, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_documents_round_trip_with_aliases_and_byte_order_marks(value, encoding):
    document = {"first": value, "alias": value}
    assert read_json(write_file(json.dumps(document, ensure_ascii=False), encoding)) == document
    assert read_yaml(write_file(yaml.safe_dump(document, allow_unicode=True), encoding)) == document


@pytest.mark.parametrize("read_document", [read_json, read_yaml])
def test_nesting_is_accepted_up_to_the_limit(read_document):
    assert read_document(write_file("[" * MAX_DEPTH + "]" * MAX_DEPTH))
    for depth in (MAX_DEPTH + 1, 400_000):
        with pytest.raises(SettingError, match=r"nested deeper than the limit of 32|maximum nesting depth"):
            read_document(write_file("[" * depth + "]" * depth))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (build_alias_chain(12, 10), "aliases in document expand beyond the limit"),
        (build_alias_chain(2000, 1), "nested deeper"),
        ("a: &a [*a]", "recursive alias"),
        ("a: [1", "not valid YAML.*line 1"),
        ("a: 2020-13-45", "not valid YAML"),
        ("a: !!python/name:os.getcwd", "not valid YAML"),
    ],
    ids=range(6),
)
def test_invalid_yaml_is_rejected_by_cause(text, cause):
    with pytest.raises(SettingError, match=cause):
        read_yaml(write_file(text))


def test_oversized_file_is_rejected():
    with write_file("").open("wb") as file:
        file.truncate(documents.MAX_JSON_BYTES + 1)
    with pytest.raises(SettingError, match="larger than the limit of 64 MB"):
        read_json(Path("document"))
