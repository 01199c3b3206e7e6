"""dag-guardrails reads its files as people save them, or says what is wrong."""

import json
import zipfile

import pytest

import dag_guardrails
from dag_guardrails import _exports, _pools, _settings, _waivers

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
        ("pools.json", "\n// pools\n{}", "no comments.* line 2, column 1"),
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
        ("pyproject.toml", "[tool.dag-guardrails]\npython-path = '.'", "must be a list"),
        ("pyproject.toml", "[tool.dag-guardrails]\npython-path = ['lib']", "lib is not a folder"),
        ("pyproject.toml", "[tool.dag-guardrails.pools]\na = '4'", "without quotes"),
        ("pyproject.toml", "[tool.dag-guardrails.pools]\na.b = 4", "name in quotes"),
        ("pyproject.toml", "[tool.dag-guardrails]\nbaseline = 'typo'", "--update-baseline"),
        ("pyproject.toml", "[tool.dag-guardrails]\nbaseline = 'pools.json'", "not a baseline"),
    ],
    ids=range(22),
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, name, text, words):
    (tmp_path / "pools.json").write_text("{}")
    (tmp_path / name).write_text(text)
    with pytest.raises(dag_guardrails.GuardrailsError, match=words):
        dag_guardrails.check(tmp_path, pools=tmp_path / "pools.json")


ASTRO = """# Local settings
airflow:
  connections:
    - conn_id:
  pools:
    - pool_name: api_café_read
      pool_slot: 4
      pool_description: Ours
    - pool_name:
      pool_slot:
      pool_description:
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_astros_settings_are_read_without_the_empty_entry_of_a_new_project(tmp_path, encoding):
    (tmp_path / "airflow_settings.yaml").write_text(ASTRO, encoding, newline="\r\n")
    pools = _pools.read(tmp_path / "airflow_settings.yaml")
    assert pools == {"default_pool": (-1, False), "api_café_read": (4, False)}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ASTRO.replace("pool_slot: 4", "pool_slots: 4"), 'needs "pool_slot"'),
        (ASTRO.replace("  pools:", "\tpools:"), "near line 5"),
        (ASTRO.replace("pools:", "pool:"), "no list of pools"),
        (ASTRO.replace("pool_name: api_café_read", "name: a"), 'no "pool_name"'),
        (ASTRO + "    - {pool_name: api_café_read, pool_slot: 2}", "is in it twice"),
    ],
    ids=range(5),
)
def test_a_mistake_in_astros_settings_is_named(tmp_path, text, words):
    (tmp_path / "a.yml").write_text(text, "utf-8")
    with pytest.raises(dag_guardrails.GuardrailsError, match=words):
        _pools.read(tmp_path / "a.yml")


def test_pools_in_the_settings_take_a_size_or_a_table_and_an_option_replaces_them(tmp_path):
    config = tmp_path / "pyproject.toml"
    config.write_text("[tool.dag-guardrails.pools]\na = 4\nb = {slots=2, include_deferred=true}")
    pools = _settings.load(config).pools
    assert (pools["a"], pools["b"]) == ((4, False), (2, True))
    (tmp_path / "pools.json").write_text(EXPORT, "utf-8")
    assert "a" not in _settings.load(config, pools=tmp_path / "pools.json").pools


def test_the_policy_has_the_released_rules_and_only_the_new_ones_that_are_named(tmp_path):
    def rules(text):
        (config := tmp_path / "pyproject.toml").write_text(f"[tool.dag-guardrails]\n{text}")
        return _settings.load(config).policy_rules

    released = rules("strict = true")
    assert released == {
        *("missing-pool", "slots-exceed-pool", "implicit-pool", "pool-name"),
        *("expand-too-large", "expand-unbounded", "deferred-escapes-pool"),
        *("sensor-no-timeout", "sensor-holds-slot", "sensor-ineffective-timeout"),
    }
    assert rules("extend-select = ['unbounded-run', 'unstable-dag']") - released == {
        "unbounded-run"
    }
    assert rules("select = ['hidden-failure']") == {"hidden-failure"}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("c.json", '{"a": {"password": "s3cret",}}', "line 1, column"),
        ("c.json", '{"a": {"pasword": "s3cret"}}', "'a' is not a URI"),
        ("c.json", "\n", "it is empty"),
        ("c.json", '["s3cret"]', "a key for each name"),
        ("c.yaml", "a:\n  password: s3cret: x", "near line 2"),
        (".env", "# ours\n\nhttp://me:s3cret@shop", "line 3 is not like"),
        (".env", "a=s3cret", "'a' is not a URI"),
        (".env", "AIRFLOW_CONN_A=http://me:s3cret@shop", "line 1 names an environment variable"),
        ("c.yaml", "a:\n  extra: {2026-01-01: s3cret}", "a date as a key"),
        ("airflow_settings.yaml", ASTRO, "Astro's settings"),
    ],
    ids=range(10),
)
def test_a_wrong_export_is_refused_without_being_quoted(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(dag_guardrails.GuardrailsError, match=words) as refusal:
        _exports.read(None, tmp_path / name)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("line", ["a={}  # ours", 'a="{}"', "a = '{}' # ours"])
def test_a_uri_in_an_env_file_can_have_quotes_and_a_comment(tmp_path, line):
    (tmp_path / "c.env").write_text(line.format("http://me:a#b@shop"))
    assert _exports.read(None, tmp_path / "c.env").connections == {"a": "http://me:a#b@shop"}


def test_a_supplied_value_is_masked_wherever_a_file_may_have_taken_it_from():
    exports = _exports.Exports(
        {"plain": "line\nbreak", "nested": '{"keys": ["token-1"]}', "short": "eu"},
        {"uri": "http://me:p%40ssword@shop?key=token-2", "json": '{"conn_type": "http"}'},
    )
    text = r"'line\nbreak' token-1 p@ssword token-2 eu http"
    assert exports.masked(text) == "'***' *** *** *** eu http"


def test_a_supplied_value_is_masked_in_a_uri_in_json_and_as_a_number():
    exports = _exports.Exports(
        {"nested": '{"pin": 902817, "key": "cl\\u00e9-1"}'},
        {"uri": "http://token-3@shop", "json": '{"password": "p@ss word/1"}'},
    )
    text = r"902817 cl\u00e9-1 token-3 p%40ss%20word%2F1 p%40ss+word%2F1"
    assert exports.masked(text) == "*** *** *** *** ***"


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
