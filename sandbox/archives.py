"""GBIF's download files: tab-separated text without quoting, in a zip."""

import io
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from idtrail.sandbox.checklists import Checklist
from idtrail.sandbox.interpreted import interpreted
from idtrail.sandbox.occurrences import DATASET_TITLES, OPEN_LICENCES, Occurrence

_SIMPLE = """
    gbifID datasetKey occurrenceID kingdom phylum class order family genus species infraspecificEpithet
    taxonRank scientificName verbatimScientificName verbatimScientificNameAuthorship countryCode locality
    stateProvince occurrenceStatus individualCount publishingOrgKey decimalLatitude decimalLongitude
    coordinateUncertaintyInMeters coordinatePrecision elevation elevationAccuracy depth depthAccuracy
    eventDate day month year taxonKey speciesKey basisOfRecord institutionCode collectionCode catalogNumber
    recordNumber identifiedBy dateIdentified license rightsHolder recordedBy typeStatus establishmentMeans
    lastInterpreted mediaType issue
"""
_FULL_ONLY = """
    modified informationWithheld eventID eventTime identificationID taxonID taxonomicStatus acceptedTaxonKey
    acceptedScientificName kingdomKey phylumKey classKey orderKey familyKey genusKey
"""
_MULTIMEDIA = """
    gbifID type format identifier references title description source audience created creator contributor
    publisher license rightsHolder
"""
_VERBATIM = "gbifID occurrenceID catalogNumber recordedBy eventDate taxonID"


def darwin_core(occurrences: Sequence[Occurrence], checklist: Checklist, download_key: str) -> bytes:
    rows = [_row(each, checklist) for each in occurrences]
    media = [{"gbifID": row["gbifID"], **photo} for row in rows for photo in row["media"]]
    # The real column order changes over time, so this one differs from the simple format's.
    columns = ["gbifID", *sorted((_SIMPLE + _FULL_ONLY).split()[1:])]
    datasets = {row["datasetKey"]: DATASET_TITLES[row["datasetKey"]] for row in rows}
    doi = download_doi(download_key)
    meta = (
        '<archive xmlns="http://rs.tdwg.org/dwc/text/" metadata="metadata.xml">\n'
        + _described("core", "occurrence.txt", "http://rs.tdwg.org/dwc/terms/Occurrence", columns)
        + _described("extension", "multimedia.txt", "http://rs.gbif.org/terms/1.0/Multimedia", _MULTIMEDIA.split())
        + _described("extension", "verbatim.txt", "http://rs.tdwg.org/dwc/terms/Occurrence", _VERBATIM.split())
        + "</archive>\n"
    )
    return _zipped(
        {
            "occurrence.txt": _table(columns, rows),
            "verbatim.txt": _table(_VERBATIM.split(), rows),
            "multimedia.txt": _table(_MULTIMEDIA.split(), media),
            "meta.xml": meta,
            "metadata.xml": _eml(doi, download_key, f"Simulated GBIF Occurrence Download {doi}"),
            "citations.txt": "".join(f"{title}.\n" for title in datasets.values()),
            "rights.txt": "".join(f"Dataset: {title}\n" for title in datasets.values()),
            **{f"dataset/{key}.xml": _eml(dataset_doi(key), key, title) for key, title in datasets.items()},
        }
    )


def simple_csv(occurrences: Sequence[Occurrence], checklist: Checklist, download_key: str) -> bytes:
    rows = (_row(each, checklist) for each in occurrences)
    return _zipped({f"{download_key}.csv": _table(_SIMPLE.split(), rows)})


def download_doi(download_key: str) -> str:
    # 10.5072 is the prefix that was set aside for tests, so no simulated DOI cites real data.
    return f"10.5072/dl.simulated{download_key[:7]}"


def dataset_doi(dataset_key: str) -> str:
    return f"10.5072/simulated{dataset_key[-4:]}"


def _row(occurrence: Occurrence, checklist: Checklist) -> dict[str, Any]:
    terms, record = interpreted(occurrence, checklist), occurrence.record
    return terms | {
        "verbatimScientificName": record.taxon.name,
        "infraspecificEpithet": " ".join(record.taxon.name.split()[2:]),
        "license": OPEN_LICENCES[record.license_code][1],
        "lastInterpreted": terms["lastInterpreted"].replace("+00:00", "Z"),
        "issue": ";".join(terms["issues"]),
        "mediaType": ";".join(photo["type"] for photo in terms["media"]),
    }


def _table(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    lines = [columns, *([str(row.get(column, "")) for column in columns] for row in rows)]
    return "".join("\t".join(line) + "\n" for line in lines)


def _described(tag: str, file: str, row_type: str, columns: Sequence[str]) -> str:
    fields = "".join(f'    <field index="{n}" term="{_term(name)}"/>\n' for n, name in enumerate(columns))
    return (
        f'  <{tag} encoding="UTF-8" fieldsTerminatedBy="\\t" linesTerminatedBy="\\n" fieldsEnclosedBy=""'
        f' ignoreHeaderLines="1" rowType="{row_type}">\n'
        f"    <files><location>{file}</location></files>\n"
        f'    <{"id" if tag == "core" else "coreid"} index="0"/>\n{fields}  </{tag}>\n'
    )


def _term(name: str) -> str:
    if name.endswith("Key") or name in ("gbifID", "lastInterpreted", "issue", "mediaType", "species"):
        return f"http://rs.gbif.org/terms/1.0/{name}"
    if name == "modified" or name in _MULTIMEDIA.split():
        return f"http://purl.org/dc/terms/{name}"
    return f"http://rs.tdwg.org/dwc/terms/{name}"


def _eml(doi: str, key: str, title: str) -> str:
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        f'<eml:eml xmlns:eml="eml://ecoinformatics.org/eml-2.1.1" packageId="{doi}" system="http://gbif.org">\n'
        f"<dataset><alternateIdentifier>{key}</alternateIdentifier><title>{title}</title></dataset>\n"
        f'<additionalMetadata><metadata><gbif><citation identifier="{doi}">{title}</citation></gbif>'
        "</metadata></additionalMetadata>\n</eml:eml>\n"
    )


def _zipped(files: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            # A bare ZipInfo has a fixed date, so the same world gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()
