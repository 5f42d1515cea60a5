import pytest

from raunet_jax.data.names.groups import by_names, by_pattern, coarsened


def partition(groups):
    members = {}
    for name, group in groups.items():
        members.setdefault(group, set()).add(name)
    return sorted(map(sorted, members.values()))


def grid(text, outer="123", inner="12"):
    """The names `text`, each with the group that it truly is in."""
    return {text.format(g=g, a=a, b=b): g for g in outer for a in inner for b in "78"}


NAMES = ["ames", "bell", "cole", "dunn", "eyre"]


@pytest.mark.parametrize("frames", [True, False])
@pytest.mark.parametrize(
    "truth",
    [
        grid("patient0{g}_clip{a}_000{b}"),
        grid("patient0{g}clip{a}frame{b}"),
        grid("clip{a}_Patient_{g}_{b}"),
        grid("day{a}/subject-{g}/{b}"),
        grid("sub-0{g}_ses-{a}_T1w"),
        grid("P{g}{a}", inner="LR"),
        grid("t{a}_P00{g}"),
        grid("P{g}S{a}"),
        grid("{g}_scan{a}", outer=NAMES[:2]),
        grid("Video{g}_frame0000{a}{b}"),
        grid("video{g}_{a}{b}", outer="ABC"),
        grid("frame_{a}{b}_op{g}"),
        grid("case501{g}_{a}{b}"),
        grid("image00{a}{b}_video0{g}"),
        grid("cam{a}/video{g}_{b}"),
        grid("visit{a}/case00{g}"),
        grid("day{b}_mouse{g}"),
        grid("week{a}_m{g}"),
        grid("2021011{a}_ID00{g}"),
        grid("0{g}{a}_case0{g}"),
        grid("00{g}_video{a}_000{b}"),
        grid("0{g}/img{b}_video{a}"),
        grid("prokto_{g}_00{a}{b}00"),
        grid("BraTS2021_0000{g}-00{a}"),
        grid("site1_case{g}_{a}") | {k: f"other {g}" for k, g in grid("site2_case{g}_{a}").items()},
        grid("2021-03-0{g}_10-{a}{b}"),
        grid("1.2.840.{g}.5_{a}"),
        grid("{g}_00{a}{b}", outer=NAMES),
        grid("{g}_{a}", outer=NAMES, inner=["pre", "post"]),
    ],
    ids=min,
)
def test_names_give_the_coarsest_likely_group(truth, frames):
    found = by_names({name: name for name in truth}, {}, frames=frames)
    assert (partition(found.groups), found.is_known) == (partition(truth), True)


@pytest.mark.parametrize(
    ("text", "frames"),
    [
        ("hippocampus_{:03d}", False),
        ("BraTS2021_{:05d}", False),
        ("FLARE22_Tr_{:04d}", False),
        ("case_{:05d}", False),
        ("{}", True),
        ("frame_{:06d}", True),
        ("video_{:04d}", True),
        ("video_capture_{}", True),
        ("frame_{}_endo", True),
        ("my_frame_{}", True),
        ("cju{0}qkwl35piu0{0}93", True),
    ],
)
def test_cases_that_are_merely_numbered_are_in_no_group(text, frames):
    names = {text.format(number): text.format(number) for number in range(30)}
    assert by_names(names, {}, frames=frames) == (names, False, "")


def test_cohorts_and_kinds_are_no_patients():
    cohorts = {f"{c}_{n:03d}": f"{c}_{n:03d}" for c in ("LUNG1", "R01") for n in range(20)}
    assert by_names(cohorts, {}, frames=False).groups == cohorts
    kinds = {f"{kind}_{n}": f"{kind}_{n}" for kind in NAMES[:3] for n in range(4)}
    assert by_names(kinds, {}, frames=True) == (kinds, False, "")


def test_the_two_eyes_of_a_frame_stay_together_but_make_no_video():
    truth = grid("frame{g}_{a}", inner=["left", "right"])
    found = by_names({name: name for name in truth}, {}, frames=True)
    assert (partition(found.groups), found.is_known) == (partition(truth), False)


@pytest.mark.parametrize(
    ("group", "joined"),
    [("patient{g}_{a}", True), ("m{g}_clip{a}", True), ("video{g}_{a}", True), ("m{g}_{a}", False)],
)
def test_given_groups_are_joined_only_where_a_word_says_so(group, joined):
    truth = grid(group + "/{b}")
    given = {name: name.partition("/")[0] for name in truth}
    found = coarsened(given, {name: name for name in truth})
    assert partition(found) == partition(truth if joined else given)


@pytest.mark.parametrize(
    ("truth", "frames"),
    [
        (grid("0000{a}{b}_video0{g}"), True),
        (grid("week{a}/00{g}"), False),
        (grid("{a}liver_{g}", inner=["", "noisy_", "my_copy_"]), False),
        (grid("{a}_liver_{g}", inner=["aug", "flip", "rot90"]), False),
    ],
)
def test_what_only_counts_frames_visits_or_copies_is_no_group(truth, frames):
    found = by_names({name: name for name in truth}, {}, frames=frames)
    assert (partition(found.groups), found.doubt) == (partition(truth), "")


@pytest.mark.parametrize(
    ("text", "is_open"),
    [
        ("angle{a}_video{g}_{b}", True),
        ("m{g}_case{a}_{b}", True),
        ("0{g}/case{a}_{b}", True),
        ("m{g}_video{a}_{b}", False),
        ("m{a}_video{a}{g}_{b}", False),
        ("patient{a}_video{g}_{b}", False),
        ("case{a}_video{g}_{b}", False),
    ],
)
def test_names_that_can_be_read_in_two_ways_leave_a_doubt(text, is_open):
    assert bool(by_names({name: name for name in grid(text)}, {}, frames=True).doubt) == is_open


def test_a_pattern_takes_the_shortest_group():
    assert by_pattern({"x": "train/a_b_c"}, "{group}_*").groups == {"x": "a"}
    assert by_pattern({"x": "7-a_b/c"}, "*-{group}/{name}").groups == {"x": "a_b"}
