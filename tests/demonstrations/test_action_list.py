import csv
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro.demonstrations.action_list import read_actions
from repro.errors import SettingError

NOTES = st.text('ab1 #,;\t"\né', max_size=8)


def read_content(content, skip=1):
    Path("actions.txt").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_actions(Path("actions.txt"), skip)


@pytest.mark.parametrize(
    "content",
    [
        'action,note\n1,start\n2,"key # 1, then left"\n3,\n',
        'note,action\n"# first",1\n"two\n# lines",2\nkey # 3,3',
        'step,action,note\n0,1,"a"  # comment\n# 1,4,removed\n1,2\n2,3 # left, then up',
        "action,note\n1,left, then up\n2\n3",
        "My route, 3 steps\n\nsep=;\nstep;action\n0;1\n;\n1;2\n2;3",
        "#\taction\n0\t1\n1\t2\n2\t3",
        "action;note\r1;café\r2;\r3;".encode("cp1252"),
        "# action, in order\n1,\n2,\n3,\n",
        "[1 2\n 3]",
        "[\n\t1, # first\n\t2,\n\t3,\n]\n",
        "1\t2\t3\t\t",
        pytest.param("1 2 3" + "\xa0," * 200_000, id="long trailing gap"),
    ],
)
def test_text_formats_give_the_same_actions(content):
    assert read_content(content) == [1, 2, 3]


@given(st.lists(st.tuples(NOTES, st.integers(0, 17), NOTES), min_size=1), st.sampled_from(",;\t"))
def test_quoted_notes_never_change_the_actions(rows, delimiter):
    with Path("actions.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([("before", "action", "after"), *rows])
    assert read_actions(Path("actions.csv"), 1) == [action for _, action, _ in rows]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[[0, 3],\n [1, 4]]", "nested or several lists"),
        ("[0, 3]\n[1, 4]", "nested or several lists"),
        ("[(0, 3), (1, 4)]", r"'\(0' is not an action index"),
        ("0,3 1,4 2,2", "mixed separators"),
        ("[0 3; 1 4]", "mixed separators"),
        ("1,,2", "empty field"),
        ("1\t\t2", "empty field"),
        ("[1, 2", r"'\[1' is not an action index"),
        pytest.param("\n" * 12_000_001, "limit of 12,000,000 lines", id="too many lines"),
        ("1_0", "not an action index"),
        ('action,note\n1,"unclosed\n2,\n3,', "line 2: invalid CSV"),
        ("note,action\nwait 1,2,3", "line 2: 3 fields under 2 columns"),
        ("action\n0,3", "line 2: 2 fields under 1 columns"),
        ("note,action\nstart,1\n# 1 key,2", "line 3 may be a comment or a row"),
        ("action,action\n1,2", "several columns are named"),
        ("1\n2\naction\n3", "line 3: 'action'"),
        (pickle.dumps({"actions": [0] * 100}), r"\.npy array, or UTF-8 text"),
    ],
)
def test_ambiguous_text_is_rejected_by_cause(content, cause):
    with pytest.raises(SettingError, match=cause):
        read_content(content)


@pytest.mark.parametrize("separator", [" ", ",", "\n"])
def test_long_list_is_read_up_to_the_frame_limit(separator):
    content = separator.join(["10"] * 80_000)
    assert read_content(content, skip=50) == [10] * 80_000
    with pytest.raises(SettingError, match="limit of 4,000,000 frames"):
        read_content(content, skip=51)


@pytest.mark.parametrize("array", [np.uint8([1, 2, 3]), np.float32([1, 2, 3]), np.array([[1], [2], [3]], ">i8")])
def test_npy_array_is_read(array):
    np.save("actions.npy", array)
    assert read_actions(Path("actions.npy"), 1) == [1, 2, 3]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([1, None]), "not a numeric .npy array"),
        (np.array([[0, 3], [1, 4]]), r"shape \(2, 2\)"),
        (np.array(3), r"shape \(\)"),
        (np.array([1, 2.5]), "element 1: 2.5"),
        (np.array([1, np.inf]), "element 1: inf"),
        (np.array([-1]), "element 0: -1"),
    ],
)
def test_invalid_npy_array_is_rejected_by_cause(array, cause):
    np.save("actions.npy", array)
    with pytest.raises(SettingError, match=cause):
        read_actions(Path("actions.npy"), 1)


@pytest.mark.parametrize("byte_count", [0, 20, 130])
def test_truncated_npy_file_is_rejected(byte_count):
    np.save("actions.npy", np.arange(5))
    Path("actions.npy").write_bytes(Path("actions.npy").read_bytes()[:byte_count])
    with pytest.raises(SettingError, match=r"not a numeric \.npy array"):
        read_actions(Path("actions.npy"), 1)


@pytest.mark.parametrize(
    ("prefix", "row", "suffix"),
    [
        ("", "1\n", ""),
        ("[", "1, ", "]"),
        ("# a comment\n", "1 # a note\n\n", ""),
        ("note,action\n", '"two\nlines",1\n# it\'s "a comment\n , \n', ""),
    ],
)
def test_length_is_checked_before_most_actions_are_parsed(prefix, row, suffix):
    assert len(read_content(prefix + row * 62_500 + suffix, skip=64)) == 62_500
    invalid_row = row.replace("1", "x")
    with pytest.raises(SettingError, match="limit of 4,000,000 frames"):
        read_content(prefix + row * 2000 + invalid_row + row * 60_500 + suffix, skip=64)
