"""The colours in which surgeons expect to see structures: arteries red, veins blue, and so on."""

import re

Colour = tuple[int, int, int]

TUMOUR = r"tumou?rs?|mass(es)?|lesions?|cancer|carcinoma|neoplasm|metastas[ie]s"
CYST = r"cysts?"
ARTERY = r"arter(y|ies|ia|ial)|aorta|aortic|c(o)?eliac|carotid"
VEIN = r"veins?|vena|venous|(post)?cava|ivc|svc"
URINARY_TRACT = r"ureters?|urethra|collecting|renal pelvis|caly(x|ces)|urinary"
KIDNEY = r"kidneys?|parenchyma"

_RUN_TOGETHER = r"(tumou?rs?|kidneys?|veins?|artery|venous|cysts?$)(?!al)"
"""Words that are found inside others, since 3D-IRCADb has `livertumor` and `venoussystem`."""

# The first line that matches wins, so that `kidney_tumour` is a tumour and `renal_vein` a vein.
_USUAL: dict[str, Colour] = {
    TUMOUR: (90, 210, 70),
    CYST: (110, 215, 225),
    ARTERY: (220, 40, 40),
    r"portal": (130, 100, 230),
    VEIN: (50, 100, 230),
    URINARY_TRACT: (245, 215, 50),
    r"gall ?bladder|bile|biliary|(cystic|hepatic) duct": (40, 140, 80),
    r"bladder": (230, 190, 70),
    r"nerves?|spinal cord": (250, 240, 130),
    r"adrenal|suprarenal": (240, 160, 50),
    KIDNEY: (205, 145, 110),
    r"liver": (160, 85, 60),
    r"spleen": (150, 95, 165),
    r"pancreas": (240, 190, 130),
    r"lungs?": (235, 170, 180),
    r"heart|myocardium": (190, 90, 90),
    r"stomach|duodenum|bowel|colon|o?esophagus": (220, 140, 140),
    r"bones?|ribs?|vertebrae?|skull|femur|humerus|sacrum|sternum": (235, 225, 195),
}


def usual_colour(name: str) -> Colour | None:
    """The colour for the structure that a class's name mentions, if it is a known one.

    >>> usual_colour("RenalArtery2"), usual_colour("forceps")
    ((220, 40, 40), None)
    """
    words = structure_words(name)
    return next((c for known, c in _USUAL.items() if re.search(rf"\b({known})\b", words)), None)


def structure_words(name: str) -> str:
    """The words of a class's name that say what it is, in lower case and with spaces between.

    >>> structure_words("LeftKidney_and_masses"), structure_words("livertumor01")
    ('left kidney', 'liver tumor')
    """
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    words = " ".join(re.sub(_RUN_TOGETHER, r" \1 ", words).split())
    # KiTS calls the region of a kidney with all that is in it `kidney_and_masses`.
    return words.split(" and ")[0]
