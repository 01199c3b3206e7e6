"""dag-guardrails reads its files as people save them, or says what is wrong."""

import json
import zipfile

import pytest

import dag_guardrails
from dag_guardrails import _pools, _waivers

EXPORT = json.dumps(
    {"api_café_read": {"slots": 4, "description": ""}}, indent=4, ensure_ascii=False
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_older_export_saved_on_windows_is_read(tmp_path, encoding):
    (tmp_path / "pools.json").write_text(EXPORT, encoding, newline="\r\n")
    assert _pools.read(tmp_path / "pools.json")["api_café_read"] == (4, False)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("pools.json", "\n// pools\n{}", "no comments.* line 2 it has '// pools"),
        ("pools.json", '[{"pool": "a", "slots": "4"}]', "a key for each pool"),
        ("pools.json", '{"a": {"slots": "4"}}', "without quotes"),
        ("pools.json", '{"a": {"slots": -2}}', "-1 or more"),
        ("pools.json", '{"a": {"slots": 1, "include_deferred": "no"}}', "true or false"),
        ("pools.json", '{"a": {"slots": 1}, "a": {"slots": 2}}', "'a' is in it twice"),
        ("pools.json", "[" * 100_000, "Cannot use the pools file"),
        ("pools.json", " " * 5_000_001, "larger than"),
        ("pyproject.toml", "[tool.dag-guardrails]\nmax_expand = 5", "Did you mean max-expand"),
        ("pyproject.toml", "[tool.dag-guardrails]\nmax-expand = 0", "above 0"),
        ("pyproject.toml", "[tool.dag-guardrails]\nignore = 'pool-name'", "must be a list"),
        ("pyproject.toml", "\ufeff[tool.dag-guardrails]\nignore = ['poolname']", "mean pool-name"),
        ("pyproject.toml", "[tool.dag-guardrails]\npool-name = '('", "not a regular expression"),
        ("pyproject.toml", "[tool.dag-guardrails", "Cannot read the settings"),
        ("pyproject.toml", "[tool.dag_guardrails]\nstrict = true", "with a hyphen"),
        ("pyproject.toml", "[tool.dag-guardrails]\nparse-timeout = 0", "above 0"),
    ],
    ids=range(16),
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, name, text, words):
    (tmp_path / "pools.json").write_text("{}")
    (tmp_path / name).write_text(text)
    with pytest.raises(dag_guardrails.GuardrailsError, match=words):
        dag_guardrails.check(tmp_path, pools=tmp_path / "pools.json")


WAIVER = b"# guardrails: allow pool-name for old -- The vendor names it."


@pytest.mark.parametrize(
    "source",
    [
        b"# caf\xe9\n" + WAIVER,
        b"\n\n" + WAIVER + b" Ask Ren\xe9.",
        b"\xef\xbb\xbf" + WAIVER + b"\r\n",
        b"x = 1\r" + WAIVER + b"\r",
        WAIVER + b"\ndef (",
    ],
    ids=["Latin-1 above", "Latin-1 in the reason", "Windows", "carriage returns", "syntax error"],
)
def test_a_waiver_is_found_whatever_else_the_file_has(tmp_path, source):
    (tmp_path / "a.py").write_bytes(source)
    assert _waivers.read(str(tmp_path / "a.py")) == [("pool-name", "old")]


def test_a_waiver_is_found_inside_a_zip_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "dags.zip", "w") as archive:
        archive.writestr("a.py", WAIVER)
    assert _waivers.read(str(tmp_path / "dags.zip" / "a.py")) == [("pool-name", "old")]
    assert _waivers.read(str(tmp_path / "dags.zip")) == []


def test_the_summary_says_not_checked_only_when_that_is_true():
    def summary(**fields):
        return str(dag_guardrails.Report((), 9, 2, ok=True, pools_checked=True, **fields))

    assert summary() == "Files: 9. Failed to load: 0. DAGs: 2. Errors: 0. Warnings: 0."
    assert "not checked" not in summary(fallback_files=("a.py",))
    assert "Failed to load: 7." in (failed := summary(failed_files=tuple("abcdefg")))
    assert "not checked: a, b, c, d, e and 2 more." in failed


def test_a_missing_path_and_a_missing_airflow_are_named(tmp_path):
    with pytest.raises(dag_guardrails.GuardrailsError, match="typo does not exist"):
        dag_guardrails.check(tmp_path / "typo")
    with pytest.raises(dag_guardrails.GuardrailsError, match="Airflow is not installed"):
        dag_guardrails.check(tmp_path)
