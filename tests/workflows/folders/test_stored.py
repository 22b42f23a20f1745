"""A project as version 1 of the state file left it. The files must never be written anew."""

import shutil
from pathlib import Path

STORED = Path(__file__).parents[2] / "fixtures" / "projects" / "version-1"


def test_every_translation_is_still_known_as_the_models_a_persons_or_flagged(project):
    """Each file has the model's ONE. All but Word's have a person's Zwei and a flagged Drei."""
    shutil.copytree(STORED, project.root, dirs_exist_ok=True)
    project.assert_settled()
    flags = {file.source.name: len(file.flags) for file in project.report.files}
    assert flags == dict.fromkeys(["a.json", "a.md", "a.po", "a.xml", "a.yml", "one.xlf"], 1) | {
        "a.docx": 0
    }
    # In gettext the changed string was a new entry, which the model filled.
    assert project.run(force=True).seen == ["One"] * 7 + ["Three more"]
