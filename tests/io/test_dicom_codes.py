"""The expected numbers are SNOMED CT's, as PS3.16 of the DICOM standard lists them."""

import pytest
from pydicom.sr.codedict import codes

from raunet_jax.io.dicom import codes as ours

ANATOMY, ABNORMAL, TISSUE = "91723000", "49755003", "85756007"
KIDNEY, LIVER, NEOPLASM, LEFT, RIGHT = "64033007", "10200004", "108369006", "7771000", "24028007"
UNKNOWN = (TISSUE, TISSUE, None, None)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("kidney Kidneys kidney_left_right", (ANATOMY, KIDNEY, None, None)),
        ("kidney_left LeftKidney leftkidney Kidney_L KidneyL", (ANATOMY, KIDNEY, None, LEFT)),
        ("right_kidney RIGHT-KIDNEY rt_kidney", (ANATOMY, KIDNEY, None, RIGHT)),
        ("renal_artery RenalArtery2", (ANATOMY, "2841007", None, None)),
        ("left_renal_vein", (ANATOMY, "56400007", None, LEFT)),
        ("aorta A_Aorta", (ANATOMY, "15825003", None, None)),
        ("inferior_vena_cava IVC postcava", (ANATOMY, "64131007", None, None)),
        ("vena_cava venacava", (ANATOMY, "35532006", None, None)),
        ("ureter_right", (ANATOMY, "87953007", None, RIGHT)),
        ("liver", (ANATOMY, LIVER, None, None)),
        ("gall_bladder gallbladder", (ANATOMY, "28231008", None, None)),
        ("urinary_bladder", (ANATOMY, "89837001", None, None)),
        ("vertebrae_L1 vertebrae_T12", (ANATOMY, "51282000", None, None)),
        ("tumor tumour enhancing_tumour", (ABNORMAL, NEOPLASM, None, None)),
        ("livertumor01 hepatic_tumour tumor_liver", (ABNORMAL, NEOPLASM, LIVER, None)),
        ("kidney_cyst_left", (ABNORMAL, "367643001", KIDNEY, LEFT)),
        ("artery left_gastric_artery", (TISSUE, "51114001", None, None)),
        ("vein portal_vein_and_splenic_vein", (TISSUE, "29092000", None, None)),
        ("kidney_stone kidney_and_masses tumour_bed non_tumor liver_segment_2", UNKNOWN),
        ("heart_atrium_left cystic_duct anterior 腎臓 7 left", UNKNOWN),
    ],
)
def test_codes_follow_from_names(names, expected):
    for name in names.split():
        found = ours.coding_of(name)
        parts = (found.category, found.kind, found.site, found.side)
        assert tuple(part and part.value for part in parts) == expected, name


def test_every_code_is_one_that_the_standard_has_for_segments():
    for keyword in [*ours._PAIRED, *ours._SINGLE, *ours._TISSUES, *ours._LESIONS]:
        assert ours._code(keyword) in codes.cid7151, keyword
