"""`/observer` and the notices in tool results, with real Hermes."""

import json
import re

import pytest

from harness import hermes
from harness.play import play
from harness.scenario import load

pytestmark = pytest.mark.usefixtures("release")

STEPS = r"""
then = ["/observer"]
setup = '''
echo work | tee one two three "$(printf 'four\033[31m"')"
for name in one two three four; do echo "rm $name*" > rm-$name.sh; done
'''

[[step]]
args.command = "echo quiet"

[[step]]
args.command = "sh rm-one.sh; echo loud; exit 7"
fails = true

[[step]]
args.command = "sh rm-four.sh"

[[step]]
parallel = true
args.command = "echo beside"
"""
SCRIPT = """
[[step]]
tool = "execute_code"
args.code = "from hermes_tools import terminal; print(sorted(terminal('sh rm-two.sh')))"
"""
NOTIFY = "config.plugins.entries.observer.settings.notify = true\n"


def results(outcome):
    assert outcome.played.finished
    return [json.loads(result) for _, result in sorted(outcome.played.results.items())]


def test_the_command_lists_findings_and_results_stay_as_they_are(box, observer):
    outcome = play(box, STEPS, observer)
    assert not any("observer_notice" in result for result in results(outcome))
    screen = outcome.played.screen
    assert re.search(r"observer: session \w+: 2 findings \(2 high\) so far", screen)
    assert "deleted the only copy of one;" in screen
    assert r"four\u{1b}[31m" in screen


def test_a_notice_joins_the_result_that_caused_it(box, observer):
    quiet, loud, hostile, beside, script = results(play(box, NOTIFY + STEPS + SCRIPT, observer))
    assert "observer_notice" not in quiet | beside
    assert (loud["output"], loud["exit_code"]) == ("loud", 7)
    assert "deleted the only copy of one;" in loud["observer_notice"]
    assert "Tell the person" in loud["observer_notice"]
    assert r"four\u{1b}[31m" in hostile["observer_notice"]
    assert "deleted the only copy of two;" in script["observer_notice"]
    assert "exit_code" in script["output"] and "observer_notice" not in script["output"]


def test_the_command_lists_gaps(box, observer):
    steps = """
    then = ["/observer"]
    config.terminal.backend = "ssh"  # with no host, so the tool fails before it connects
    step = [{ tool = "process", args.action = "list" }, { args.command = "true" }]
    """
    screen = play(box, steps, observer).played.screen
    assert "incomplete so far" in screen and "GAP " in screen


def test_an_absent_observer_is_never_called_clean(box, observer):
    box.env["OBSERVER_SOCKET"] = str(box.root / "absent.sock")
    scenario = load('then = ["/observer"]\nstep = [{ args.command = "true" }]', box)
    played = hermes.converse(box, scenario, prepare=lambda: box.run(observer, "install", "hermes"))
    assert played.finished
    assert "observer: not reachable at" in played.screen
    assert "no findings" not in played.screen
