"""SNOMED CT codes for the structures that classes are named after.

Other programs trust a code more than a name, so the whole name has to fit: `kidney_stone` is no
kidney. The tables hold pydicom's keywords, which keeps the numbers those of the standard.
"""

import re
from dataclasses import dataclass

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

# The patterns are for a name's letters alone, in lower case, without its side.
_PAIRED = {
    "Kidney": "kidneys?|(kidney|renal)parenchyma",
    "RenalArtery": "(renal|kidney)arter(y|ies)|arenal",
    "RenalVein": "(renal|kidney)veins?|vrenal",
    "RenalPelvis": "(renal|kidney)pelvis",
    "Calyx": "(renal)?cal[iy](x|ces)",
    "Ureter": "ureters?",
    "AdrenalGland": "(glnd)?(adrenal|suprarenal|surre(nal)?)(gland)?s?",
    "CommonIliacArtery": "commoniliacarter(y|ies)",
    "CommonIliacVein": "commoniliacveins?",
    "IliacArtery": "iliacarter(y|ies)",
    "IliacVein": "iliacve(ins?|na)",
    "Lung": "lungs?",
    "Rib": "ribs?",
    "Femur": "femurs?",
    "Humerus": "humerus",
    "Hippocampus": "hippocamp(us|i)",
}
_SINGLE = {
    "Aorta": "a?aorta",
    "AbdominalAorta": "abdominalaorta",
    "InferiorVenaCava": "inferiorvenacava|venacavainferior|vvenacavai|ivc|postcava",
    "SuperiorVenaCava": "superiorvenacava|venacavasuperior|vvenacavas|svc",
    "VenaCava": "(vena)?cava",
    "PortalVein": "portalveins?|vportal",
    "SplenicVein": "splenicvein",
    "HepaticVein": "hepaticveins?",
    "HepaticArtery": "hepaticarter(y|ies)",
    "SuperiorMesentericArtery": "superiormesentericartery",
    "Liver": "liver",
    "Spleen": "spleen",
    "Pancreas": "pancreas",
    "Gallbladder": "gallbladder",
    "BileDuct": "bileducts?",
    "Esophagus": "o?esophagus",
    "Stomach": "stomach",
    "Duodenum": "duodenum",
    "SmallIntestine": "small(bowel|intestine)|bowelsmall",
    "Colon": "colon",
    "Rectum": "rectum",
    "Bladder": "(urinary)?bladder",
    "Urethra": "urethra",
    "Prostate": "prostate",
    "Uterus": "uterus",
    "Heart": "heart",
    "Trachea": "trachea",
    "Thyroid": "(glnd)?thyroid(gland)?",
    "Brain": "brain",
    "SpinalCord": "spinalcord",
    "Vertebra": "vertebrae?[ctls]?",
    "Sacrum": "sacrum",
    "Sternum": "sternum",
    "Skull": "skull",
}
_TISSUES = {
    "Artery": ".*arter(y|ies)",
    "Vein": ".*veins?|venoussystem",
    "BloodVessel": "(blood|hepatic|liver|renal|kidney)?vessels?",
    "Nerve": ".*nerves?",
    "BoneTissue": "bones?",
    "Skin": "skin",
}
_LESIONS = {
    "Neoplasm": "tumou?rs?|neoplasms?|cancer|carcinoma",
    "NeoplasmSecondary": "metastas[ie]s",
    "Mass": "mass(es)?",
    "Cyst": "(?<!chole)cysts?",
    "Lesion": "lesions?",
    "Thrombus": "thrombus",
}
_ADJECTIVES = {"renal": "kidney", "hepatic": "liver", "pancreatic": "pancreas"}
_SIDES = {"Left": ("left", "lt", "l"), "Right": ("right", "rt", "r")}
_NOT_ONE_LESION = {"and", "no", "non", "not", "without", "minus", "peri"}


@dataclass(frozen=True)
class Coding:
    """What a structure is.

    Attributes:
      site: the organ that a lesion is in.
      side: of the `site` if there is one, and otherwise of the structure.
    """

    category: Code
    kind: Code
    site: Code | None = None
    side: Code | None = None

    @property
    def is_organ(self) -> bool:
        """Whether it is a named part of the normal anatomy."""
        return self.category == codes.SCT.AnatomicalStructure


def coding_of(name: str) -> Coding:
    """The codes for a class's name. An unknown one is just tissue, as it is in 3D Slicer.

    >>> found = coding_of("LeftKidney_tumour2")
    >>> found.kind.meaning, found.site.meaning, found.side.meaning
    ('Neoplasm', 'Kidney', 'Left')
    """
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    letters, side = _without_side(words)
    organ, organ_side = _organ(letters, side)
    if organ:
        return Coding(codes.SCT.AnatomicalStructure, organ, side=organ_side)
    for keyword, pattern in _LESIONS.items() if _NOT_ONE_LESION.isdisjoint(words) else ():
        rest, found = re.subn(f"(?:{pattern})$|^(?:{pattern})", "", letters, count=1)
        site, site_side = _organ(_ADJECTIVES.get(rest, rest), side)
        # A `tumour_bed` is no tumour, but an `enhancing_tumour` is one.
        if found and (site or re.search(f"(?:{pattern})$", letters)):
            return Coding(
                codes.cid7150.MorphologicallyAbnormalStructure, _code(keyword), site, site_side
            )
    return Coding(codes.SCT.Tissue, _lookup(_TISSUES, letters) or codes.SCT.Tissue)


def _without_side(words: list[str]) -> tuple[str, Code | None]:
    letters, sides = "".join(words), []
    for keyword, spellings in _SIDES.items():
        if any(word in spellings for word in words):
            words = [word for word in words if word not in spellings]
            letters = "".join(words)
        elif re.search(run_together := f"^{spellings[0]}|{spellings[0]}$", letters):
            letters = re.sub(run_together, "", letters)
        else:
            continue
        sides.append(_code(keyword))
    return letters, sides[0] if len(sides) == 1 else None


def _organ(letters: str, side: Code | None) -> tuple[Code | None, Code | None]:
    """The organ, and its side if it is one of a pair."""
    if paired := _lookup(_PAIRED, letters):
        return paired, side
    return _lookup(_SINGLE, letters), None


def _lookup(table: dict[str, str], letters: str) -> Code | None:
    return next((_code(key) for key, known in table.items() if re.fullmatch(known, letters)), None)


def _code(keyword: str) -> Code:
    return getattr(codes.SCT, keyword)
