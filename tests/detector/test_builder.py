from pkgutil import resolve_name

import pytest

from aedstream import load_model
from aedstream.detector.builder import build
from aedstream.detector.pipeline import Pipeline
from aedstream.detector.stage import Stage
from aedstream.detector.steps import whole_recording
from aedstream.model.kinds import STAGES
from aedstream.sources.files import read_audio
from tests.helpers import RATE_HZ, TINY_MODEL


@pytest.mark.parametrize("name", STAGES.values())
def test_the_table_of_kinds_names_stages(name):
    assert issubclass(resolve_name(name), Stage)


@pytest.mark.parametrize("name", ["tiny", "xia", "yu"])
@pytest.mark.parametrize(
    ("last", "first"), [("features", "nets"), ("nets", "forests"), ("forests", "decoder")]
)
def test_a_chain_cut_in_two_decides_as_a_pipeline_does(name, last, first):
    model = load_model(TINY_MODEL.with_stem(name))
    # It stops in the middle of a step, just as a sound begins.
    samples = read_audio(TINY_MODEL.with_name("scene.flac"), RATE_HZ)[: round(10.31 * RATE_HZ)]
    pipeline = Pipeline(model)
    expected = pipeline.push(samples[None]).tolist() + pipeline.flush().tolist()

    halfway = build(model, stop_after=last).push(whole_recording(model, samples))
    rest = build(model, start_from=first)
    assert rest.push(halfway).tolist() + rest.flush().tolist() == expected != []
