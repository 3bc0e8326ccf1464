"""What training says about a label, and how it estimates false alarms."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from aedstream.labels.dataset import read_dataset
from aedstream.training.data import audio
from aedstream.training.data.negatives import Negatives, load_negatives
from aedstream.training.data.targets import Targets
from aedstream.training.fit import calibration
from aedstream.training.fit.report import HEADINGS, FalseAlarms, Interval, LabelReport, advise
from aedstream.training.teach.embeddings import EmbeddingSet, FoldedHeads
from aedstream.training.teach.false_alarms import FalseAlarmEstimate
from aedstream.training.teach.heads import Head
from aedstream.training.teach.new_labels import teach
from tests.training.clips import rasp, write_clips

FEW = FalseAlarms(Interval(0, 2))


@pytest.mark.parametrize(
    ("n_files", "in_quiet", "in_noise", "false_alarms", "confused", "words"),
    [
        (5, 0.95, 0.8, FEW, [], "enough examples"),
        (3, 0.95, 0.8, FEW, [], "5 recordings would be safer"),
        (2, 0.95, 0.8, FEW, [], "provisional"),
        (5, 0.95, 0.3, FEW, [], "in noise"),
        (5, 0.7, 0.6, FEW, [], "sometimes missed"),
        (5, 0.3, 0.2, FEW, [], "even in quiet"),
        (5, 0.6, 0.6, FEW, ["gate"], "mixed up with gate"),
        (5, 0.95, 0.8, FalseAlarms(Interval(2, 40), ["keys"]), [], "record keys into background/"),
        (5, 0.95, 0.8, FalseAlarms(Interval(0, 2), [], ["dog_bark"]), [], "any dog_bark"),
    ],
)
def test_advice_follows_the_figures(n_files, in_quiet, in_noise, false_alarms, confused, words):
    recall = (in_quiet + in_noise) / 2
    report = LabelReport("a", 9, n_files, recall, false_alarms.per_hour, (), "", in_quiet, in_noise)
    assert words in advise(report, false_alarms, confused)


@pytest.mark.parametrize("per_hour", [0.5, 8, 200])
def test_the_interval_of_a_count_holds_its_rate_nine_times_in_ten(per_hour):
    hours = 0.25
    counts = np.arange(200)
    intervals = [Interval.of_count(count, hours) for count in counts]
    holds = [low <= per_hour <= high for low, high in intervals]
    assert stats.poisson.pmf(counts, per_hour * hours)[holds].sum() >= 0.9


def test_the_estimate_counts_common_sounds_most_and_a_labels_own_kind_not_at_all():
    kinds = np.repeat(["crockery", "rooster", "frog", "background"], 1000)
    logits = np.full((4000, 1), -9.0, np.float32)
    logits[[0, 1, 1000, 1001]] = 20
    logits[2000:3000] = 20
    targets = Targets.silent(4000, 1)
    targets.unsure[kinds == "frog"] = True
    negatives = Negatives(logits, kinds, np.zeros((4000, 0), bool))
    embeddings = SimpleNamespace(negatives=negatives, negative_part=slice(None), targets=targets)
    identity = Head(np.ones((1, 1)), np.array([9]), np.ones((1, 1)), np.array([-9]))
    estimate = FalseAlarmEstimate(embeddings, FoldedHeads(identity, [], logits), step_s=0.04)

    # Of 13,000 weighted steps, 22 pass. An hour has 90,000, and a false alarm takes ten.
    per_hour = 22 / 13_000 * 9000
    assert estimate.curves() == pytest.approx(np.full((1, calibration.GRID.size), per_hour))
    assert estimate.look_alikes(0, 3) == ["crockery", "rooster"]
    low, high = estimate.interval(0, 3)
    assert low == 0
    assert per_hour < high < 4 * per_hour


def test_a_taught_label_is_reported_in_quiet_and_in_noise(built_in, tmp_path):
    clips = audio.gather(read_dataset(write_clips(tmp_path, {"rasp": rasp})), built_in.features, 0)
    embeddings = EmbeddingSet(built_in, load_negatives(built_in.frontend.nets[0]), clips, 0)
    # As if noise drowned it: the scenes that are scored hold one steady background.
    background = embeddings.negatives.rows[embeddings.negatives.kinds == "background"].mean(axis=0)
    for i in np.flatnonzero(embeddings.is_noisy):
        scene = embeddings.scenes[i]
        embeddings.scenes[i] = replace(scene, rows=np.broadcast_to(background, scene.rows.shape))
    (report,) = teach(built_in, embeddings, 0).reports
    assert 0 == report.recall_in_noise < report.recall < report.recall_in_quiet
    assert report.recall_in_quiet > 0.7
    low, high = report.false_alarms_per_hour
    assert dict(zip(HEADINGS, report.cells(), strict=True))["false alarms/h"] == f"{low} to {high}"
