import pytest

from ct2serve.errors import StorageUnavailable
from ct2serve.workflows.data_folder import DataFolder, Store


class Notes(Store):
    NAME = "notes"
    MIGRATIONS = ("CREATE TABLE notes (text); INSERT INTO notes VALUES ('kept')",)

    def rows(self):
        with self.transaction() as db:
            return list(map(tuple, db.execute("SELECT * FROM notes")))


class LaterNotes(Notes):
    MIGRATIONS = (*Notes.MIGRATIONS, "ALTER TABLE notes ADD colour DEFAULT 'red'")


def rows(path, kind):
    folder = DataFolder(path)
    try:
        return folder.open(kind).rows()
    finally:
        folder.close()


def test_the_folder_is_made_only_when_something_is_stored(tmp_path):
    folder = DataFolder(tmp_path / "data")
    assert folder.find(Notes) is None
    assert not folder.path.exists()
    assert folder.open(Notes) is folder.find(Notes)
    assert folder.path.stat().st_mode & 0o077 == 0


def test_an_older_schema_is_brought_up_and_a_later_one_is_left_alone(tmp_path):
    assert rows(tmp_path, Notes) == [("kept",)]
    assert rows(tmp_path, LaterNotes) == [("kept", "red")]
    with pytest.raises(StorageUnavailable, match="later release"):
        rows(tmp_path, Notes)
    assert rows(tmp_path, LaterNotes) == [("kept", "red")]


def test_a_second_server_gets_the_folder_only_when_the_first_has_left(tmp_path):
    first, second = DataFolder(tmp_path), DataFolder(tmp_path)
    first.open(Notes)
    with pytest.raises(StorageUnavailable, match="another server is using it"):
        second.find(Notes)
    first.close()
    assert second.opened(Notes) is None
    assert second.find(Notes).rows() == [("kept",)]


def test_a_damaged_database_is_reported_and_not_replaced(tmp_path):
    (tmp_path / "notes").mkdir()
    (file := tmp_path / "notes" / "notes.sqlite").write_text("damaged" * 100)
    with pytest.raises(StorageUnavailable, match="not a database"):
        rows(tmp_path, Notes)
    assert file.read_text() == "damaged" * 100
