"""The words by which a sample sheet's columns are recognised, and the headings of an export."""

from benchgate.model.tables.columns import VOLUME_UNIT_RULES, Rule
from benchgate.model.tables.headings import VOLUME_UNITS, words_of

EXPORT_HEADINGS = ("labware", "well", "volume_ul", "sample", "concentration", "unit", "remark")
BOUND_HEADINGS = ("phase", "bound_ul", "is_beads")
ATTRIBUTE_PREFIX = "attribute "
"""An export puts it before the name of an attribute that would be taken for one of its own, or
that `may_be_personal`, so that importing it keeps it."""

_NOT_A_SAMPLE = "plate labware rack well type owner submitter parent project group set batch lot"
_PLATE = "plate|labware|rack|container"
_OF_A_WELL = "id name number position location"
_OF_THE_SAMPLE = "sample dna rna library protein nucleic acid stock original measured total in"
_OF_THE_SAMPLE += " initial a260 a280"
_PART_VOLUME = Rule(
    "volume",
    "volume",
    f"{VOLUME_UNITS} sample final measured initial",
    "",
    "numbers",
    "sole volume",
)
RULES = (
    *VOLUME_UNIT_RULES,
    Rule("well", "well", holds="wells"),
    Rule("well", "well", _OF_A_WELL, holds="wells", only_if="wells"),
    Rule("well", "position|location|cell", "id", holds="wells", only_if="wells"),
    Rule("well", "tube", holds="wells", only_if="wells"),
    Rule(
        "well",
        "well|position|location",
        "*",
        "index primer barcode",
        holds="wells",
        only_if="wells",
    ),
    Rule("row", "row", "well plate location"),
    Rule("column", "column", "well plate location"),
    Rule("well", "well", _OF_A_WELL, only_if="numbers"),
    Rule("well", "well", _OF_A_WELL, only_if="plates and wells"),
    Rule("well", "position", "id"),
    Rule("labware", "labware"),
    Rule("labware", f"{_PLATE} name|label"),
    Rule("labware", _PLATE),
    Rule("barcode", f"{_PLATE} barcode"),
    Rule("labware", f"{_PLATE} id|name", "*", never="type well position"),
    Rule("volume", "volume", f"{VOLUME_UNITS} total well current average", holds="numbers"),
    _PART_VOLUME,
    Rule("sample", "sample"),
    Rule("sample", "sample id"),
    Rule("sample", "sample name"),
    Rule("sample", "sample id", "*", never=_NOT_A_SAMPLE),
    Rule("sample", "sample name", "*", never=_NOT_A_SAMPLE),
    Rule("sample", "name"),
    Rule("sample", "content|compound", "id name well"),
    Rule("sample", "tube code|barcode|id"),
    Rule("concentration", "concentration", holds="concentrations"),
    Rule("concentration", "concentration", _OF_THE_SAMPLE, holds="concentrations"),
    Rule("concentration", "nucleic acid", holds="numbers"),
    Rule("unit", "unit concentration", _OF_THE_SAMPLE),
    Rule("unit", "unit"),
    Rule("phase", "phase"),
    Rule("bound_ul", "bound ul", holds="numbers"),
    Rule("is_beads", "is beads"),
    Rule("remark", "remark"),
)
MEASURED_RULES = tuple(rule for rule in RULES if rule is not _PART_VOLUME)
"""An instrument's "Sample Volume" is what it was given, and not what the well holds."""
KEY_ROLES = ("well", "row", "volume", "sample")

_PERSONAL = """
    patient, patients, surname, forename, birth, birthdate, birthday, dob, mrn, ssn, nhs, email,
    e mail, telephone, phone, postcode, zip code, address, street, diagnosis, medical record,
    social security, firstname, lastname, first name, last name, full name, given name,
    family name, donor, subject, participant, client name, contact
"""
_PERSONAL_WORDS = [set(words.split()) for words in _PERSONAL.split(",")]


def may_be_personal(heading: str) -> bool:
    """Such a column is kept only if asked for: every viewer sees it, and it cannot be erased."""
    words = words_of(heading)
    return words == {"name"} or any(map(words.issuperset, _PERSONAL_WORDS))
