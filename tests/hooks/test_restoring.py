"""A loss under the real Claude Code and Codex: the notice that the agent gets, and the way back."""

import pytest


@pytest.mark.parametrize("is_told", [True, False], ids=["told", "untold"])
def test_a_loss_comes_back_and_the_agent_is_told_if_asked(cli, is_told):
    cli.put(cli.box.home / ".config/observer/policy.toml", "notify = true" if is_told else "")
    cli.put(cli.box.work / "data/a", "newer\n")
    (finding,) = cli.play(cli.shell("tidy", "sh tidy.sh"), cli.shell("next", "true")).findings
    for words in ["uncommitted changes", "Tell the person"]:
        assert (words in cli.model.latest) == is_told
    assert cli.ask("restore", finding["id"]).returncode == 0
    assert (cli.box.work / "data/a").read_text() == "newer\n"
