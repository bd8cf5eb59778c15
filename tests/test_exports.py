"""`import framefeed as ff` gives the types that users meet, and each explains itself."""

import framefeed as ff


def family_of(error):
    return {error}.union(*map(family_of, error.__subclasses__()))


def test_every_error_can_be_caught_by_name():
    ours = [each for each in family_of(ff.FramefeedError) if ".compat." not in each.__module__]

    assert {each.__name__ for each in ours} - set(ff.__all__) == set()


def test_what_results_hold_can_be_named(tmp_path, video_path):
    samples = [ff.Sample(video_path), ff.Sample(b"no video", key="bad")]
    with ff.Loader(samples, ff.RandomClip(1), workers=0, on_error="skip") as loader:
        list(loader)

    assert [type(each) for each in loader.skipped] == [ff.Skipped]
    assert [type(each) for each in ff.check(samples, workers=1).problems] == [ff.Problem]
    assert [type(each) for each in ff.pack(samples, tmp_path, workers=0).left_out] == [ff.LeftOut]


def test_every_public_name_has_a_docstring_of_its_own():
    def is_bare(name):
        return (getattr(ff, name).__doc__ or f"{name}(").startswith(f"{name}(")

    assert list(filter(is_bare, ff.__all__)) == []
