"""Settings, bad input, `explain` and `doctor`."""

import io
import re
import types

import pytest

import bellglass
from support import CANARY, REPOSITORY

ENDLESS = []
ENDLESS.append(ENDLESS)


def test_the_exceptions_have_one_base():
    assert issubclass(bellglass.SettingsError, ValueError)
    assert issubclass(bellglass.SettingsError, bellglass.Error) and issubclass(bellglass.Unavailable, bellglass.Error)


@pytest.mark.parametrize("make", [bellglass.Sandbox, bellglass.doctor])
@pytest.mark.parametrize("value", [512, None])
def test_an_unknown_keyword_is_named_with_the_nearest(make, value):
    with pytest.raises(bellglass.SettingsError, match=r"memory_mbs.*memory_mb\b"):
        make(memory_mbs=value)


@pytest.mark.parametrize("key", bellglass.Settings.__annotations__)
def test_every_setting_is_known_and_refuses_junk_by_name(key):
    for junk in (object(), {1, 2}, [[[[[[]]]]]], ENDLESS, [None], "a\0b", "\ud800", {3: 4}, float("nan"), 10**400):
        with pytest.raises(bellglass.SettingsError, match=key) as caught:
            bellglass.Sandbox(**{key: junk})
        assert "unknown" not in str(caught.value)


@pytest.mark.parametrize(("key", "value"), [("memory_mb", -1), ("max_procs", True), ("profile", 1), ("seccomp", [])])
def test_a_value_of_the_wrong_kind_is_named(key, value):
    with pytest.raises(bellglass.SettingsError, match=key):
        bellglass.Sandbox(**{key: value})


def test_the_type_hints_list_every_setting():
    keys = re.findall(r"^    (\w+), (?:\w+\(\"|LibraryOnly)", (REPOSITORY / "src/settings/keys.rs").read_text(), re.M)
    assert set(keys) == set(bellglass.Settings.__annotations__)


def test_none_means_the_default():
    defaults = dict.fromkeys(bellglass.Settings.__annotations__)
    assert bellglass.Sandbox(**defaults).explain() == bellglass.Sandbox().explain()


def test_values_may_come_as_strings(home):
    (home / "private").write_text(CANARY)
    sandbox = bellglass.Sandbox(
        profile="Workspace", memory_mb="1G", cpu_seconds="7", seccomp="false", hide='["private"]'
    )
    result = sandbox.run(["bash", "-c", "ulimit -v; ulimit -t; cat ~/private"], text=True)
    assert result.stdout == "1048576\n7\n"
    assert result.report["layers"]["seccomp"] is False


def test_binds_take_paths_strings_and_mappings(home):
    for name in "abc":
        (home / name).mkdir()
    binds = (home / "a", f"{home}/b:rw", types.MappingProxyType({"src": home / "c", "dest": "/mnt", "readonly": False}))
    bellglass.Sandbox(binds=binds).run(["touch", home / "a/x", home / "b/x", "/mnt/x"])
    assert [(home / name / "x").exists() for name in "abc"] == [False, True, True]


def test_a_refused_policy_is_a_settings_error(home):
    with pytest.raises(bellglass.SettingsError, match=r"\.ssh"):
        bellglass.Sandbox(workdir=home / ".ssh").run(["true"])


def test_warnings_reach_the_result_and_not_stderr(capfd):
    (warning,) = bellglass.Sandbox(hide=["not-there"]).run(["true"]).warnings
    assert "not-there" in warning
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("args", value) for value in ([], None, 5, ["echo", 5], ["echo", "a\0b"], ["echo", "\ud800"])),
        *(("env", value) for value in (["A=1"], {"A": 1}, {"A=B": "1"}, {"": "1"}, {"A": "a\0"})),
        *(("timeout", value) for value in ("soon", True, float("nan"))),
        *(("stdout", value) for value in ("log", io.BytesIO(), bellglass.STDOUT, -7, 1 << 20, 1 << 40, True)),
        *(("input", value) for value in (5, "\ud800")),
        ("cwd", 5),
        ("shell", True),
    ],
    ids=ascii,
)
def test_a_bad_argument_is_named(sandbox, project, key, value):
    with pytest.raises(bellglass.SettingsError, match=f'"{key}"'):
        sandbox.run(**{"args": ["touch", "made"], key: value})
    assert not (project / "made").exists()


def test_explain(sandbox, home, project):
    paths = sandbox.explain("~/.ssh", project, b"/usr")["paths"]
    assert [(entry["path"], entry["access"]) for entry in paths] == [
        (f"{home}/.ssh", "hidden"),
        (str(project), "writable"),
        ("/usr", "read-only"),
    ]
    assert all(entry["rule"] for entry in paths)


def test_doctor():
    diagnosis = bellglass.doctor(profile="workspace")
    assert diagnosis["ok"] is True
    assert {frozenset(check) for check in diagnosis["checks"]} == {frozenset({"name", "status", "detail", "fix"})}
    assert re.fullmatch(r"\d+\.\d+\.\d+", bellglass.__version__)
