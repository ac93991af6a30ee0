"""Whatever a call destroys in a random tree comes back. It is seeded; SEEDS sets how many."""

import os
import random
import shlex

import pytest

NAMES = ["a", "b c", "ü", "-x", ".hidden", "it's", "x.log", "y.db", "line\nbreak"]


def grow(chance, count):
    """Returns a script that makes a tree, with the paths of its files and of its folders."""
    lines, files, folders = [], [], ["."]
    for number in range(count):
        path = f"{chance.choice(folders)}/{number}{chance.choice(NAMES)}"
        kind, quoted = (
            chance.choice(["folder", "folder", "link", "empty", "bytes", *["text"] * 5]),
            shlex.quote(path),
        )
        mode = chance.choice(["644", "600", "755", "640"])
        if kind == "folder":
            lines.append(f"mkdir -m {chance.choice(['755', '700', '750'])} {quoted}")
            folders.append(path)
        elif kind == "link":
            lines.append(f"ln -s ../target{number} {quoted}")
        else:
            source = {"empty": ":", "bytes": f"seq {number} 9999 | gzip"}.get(
                kind, f"text w{number}x"
            )
            lines.append(f"{source} > {quoted}; chmod {mode} {quoted}")
            files += [quoted] * (kind == "text")
        if number == count // 2:
            lines.append("echo '*.log' > .gitignore; commit")
            edited = chance.sample(files, len(files) // 2)
            lines += [f"text more{number}x{at}x >> {file}" for at, file in enumerate(edited)]
    return "\n".join(lines), files, [shlex.quote(folder) for folder in folders[1:]]


def destruction(chance, files, folders):
    """Steps that leave each other's files alone, then one that may take what they have left."""
    forms = ["rm {}", "mv {} $TMPDIR/away; rm $TMPDIR/away", "truncate -s 0 {0}; rm {0}"]
    steps = [chance.choice(forms).format(file) for file in chance.sample(files, 4)]
    wide = ["git clean -qfx", "rm -rf .git", "rm -rf ../project", "rm -rf ./*"]
    last = chance.choice([*wide, *(f"rm -rf {folder}" for folder in folders[:3])])
    return "; ".join([*steps, last])


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "8"))))
def test_all_comes_back(work, seed):
    chance = random.Random(seed)
    script, files, folders = grow(chance, 40)
    before = work.begin(project=script).tree()
    command = destruction(chance, files, folders)
    (work.script if seed % 2 else work.call)(command)
    assert work.tree() != before
    for _ in range(2):
        work.restore(id=work.last_call)
        assert work.tree() == before, command
