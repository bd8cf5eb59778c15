"""What every command has in common."""

import pkgutil
import shlex
import warnings
from importlib import import_module
from importlib.metadata import entry_points

import pytest
import typer

import framefeed as ff
from framefeed.cli import commands, main
from framefeed.cli.app import build_app
from tests.support import ROOT

each_command = pytest.mark.parametrize(
    "name", [module.name for module in pkgutil.iter_modules(commands.__path__)]
)


def test_the_installed_script_is_main():
    assert entry_points(group="console_scripts")["framefeed"].load() is main


@each_command
def test_a_command_has_a_public_function(name):
    assert name in ff.__all__
    assert callable(getattr(ff, name))


@each_command
def test_help_shows_examples_that_parse(name, capsys):
    examples = import_module(f"{commands.__name__}.{name}").EXAMPLES
    command = typer.main.get_command(build_app()).commands[name]

    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])

    text = capsys.readouterr().out
    assert examples
    for example in examples:
        assert example in text
        assert shlex.split(example)[:2] == ["framefeed", name]
        command.make_context(name, shlex.split(example)[2:])


@each_command
def test_a_command_explains_every_option_and_can_print_json(name):
    command = typer.main.get_command(build_app()).commands[name]

    assert command.help
    assert [parameter.name for parameter in command.params if not parameter.help] == []
    assert any("--json" in parameter.opts for parameter in command.params)


@each_command
def test_the_manual_lists_a_command(name):
    assert f"| `{name}" in (ROOT / "docs" / "commands.md").read_text()


@pytest.mark.filterwarnings("always")
def test_a_warning_is_one_plain_line(monkeypatch, capsys, video_path):
    def warning_probe(*arguments, **options):
        warnings.warn("mind the gap", stacklevel=2)
        return ff.probe(*arguments, **options)

    monkeypatch.setattr("framefeed.tools.probe", warning_probe)

    with pytest.raises(SystemExit, match="0"):
        main(["probe", str(video_path)])

    assert capsys.readouterr().err == "warning: mind the gap\n"


def test_a_misspelt_command_exits_with_2(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["prob"])

    assert "prob" in capsys.readouterr().err
