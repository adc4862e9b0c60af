import json

import pytest

from idtrail.errors import SettingsError
from idtrail.ingest.geography.regions import read_outline
from idtrail.ingest.own_tables.name_lists import read_name_list
from idtrail.settings.studies import Region


@pytest.mark.parametrize(
    "text",
    [
        "Larus canus Linnaeus, 1758\nBubo bubo\n",
        "Bubo bubo (Linnaeus, 1758)\nLarus canus Linnaeus, 1758",
        "Norsk;Latin name\nHubro;Bubo bubo\nFiskemåke;Larus canus\n",
    ],
)
def test_a_list_of_names_is_read_whole_with_or_without_authors(tmp_path, text):
    (tmp_path / "names").write_text(text, encoding="utf-8")
    assert read_name_list(tmp_path / "names") == ["Bubo bubo", "Larus canus"]


def test_a_table_without_a_known_heading_is_not_taken_for_a_plain_list(tmp_path):
    (tmp_path / "names").write_text("art,norsk\nBubo bubo,Hubro\n")
    with pytest.raises(SettingsError, match="has no column scientific_name"):
        read_name_list(tmp_path / "names")


def outline(folder, *features):
    collection = [
        {"type": "Feature", "properties": {"name": name}, "geometry": {"type": "Polygon", "coordinates": [ring]}}
        for name, ring in features
    ]
    (folder / "r.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": collection}))
    return read_outline("r", Region(polygons="r.geojson", where={"name": "Ål"}), folder)


SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]


def test_a_feature_is_picked_however_its_name_was_typed_and_an_open_ring_is_closed(tmp_path):
    beside = [[x + 2, y] for x, y in SQUARE]
    assert (
        outline(tmp_path, ("A\u030aL ", SQUARE[:-1]), ("Ål", beside), ("Hol", [[x, y + 2] for x, y in SQUARE])).area
        == 2
    )


@pytest.mark.parametrize("value", [None, "n/a", float("nan")])
def test_a_damaged_part_is_not_left_out_of_a_region(tmp_path, value):
    with pytest.raises(SettingsError, match="missing or damaged"):
        outline(tmp_path, ("Ål", SQUARE), ("Ål", [SQUARE[0], [value, 0], *SQUARE[2:]]))
