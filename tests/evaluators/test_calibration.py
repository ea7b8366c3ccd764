import random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics

from evaluators.calibration import LabelledVerdict, calibrate

scored_labels = st.lists(st.tuples(st.booleans(), st.integers(1, 5)), min_size=2, max_size=60)


def graded(pairs, threshold=3):
    return [
        LabelledVerdict(str(n), label, score >= threshold, score, threshold) for n, (label, score) in enumerate(pairs)
    ]


@given(scored_labels)
def test_figures_are_scikit_learns(pairs):
    verdicts = graded(pairs)
    labels, passes = [each.label for each in verdicts], [each.verdict for each in verdicts]
    assume(len(set(labels)) == 2)
    report = calibrate(verdicts)
    matrix = metrics.confusion_matrix(labels, passes, labels=[True, False])
    assert list(report.confusion.model_dump().values()) == matrix.ravel().tolist()
    assert report.balanced_accuracy.value == pytest.approx(metrics.balanced_accuracy_score(labels, passes))
    assert report.kappa.value == pytest.approx(metrics.cohen_kappa_score(labels, passes))
    assert len(report.disagreements) == metrics.zero_one_loss(labels, passes, normalize=False)
    for estimate in (report.balanced_accuracy, report.kappa):
        assert -1 <= estimate.low <= estimate.value <= estimate.high <= 1


@given(scored_labels)
def test_the_best_threshold_is_the_best_point_of_the_roc_curve(pairs):
    labels, scores = zip(*pairs, strict=True)
    assume(len(set(labels)) == 2)
    false_passes, true_passes, _ = metrics.roc_curve(labels, scores)
    reachable = (1 + max(true_passes - false_passes)) / 2
    assume(reachable > 0.5001)
    best = calibrate(graded(pairs)).best_threshold
    assert best.balanced_accuracy == pytest.approx(reachable)
    assert metrics.balanced_accuracy_score(labels, [s >= best.threshold for s in scores]) == pytest.approx(reachable)


def test_a_severity_passes_at_or_under_its_threshold():
    pairs = [(True, 0), (True, 1), (False, 2), (False, 3), (False, 6)]
    best = calibrate(LabelledVerdict("", label, score <= 3, score, 3) for label, score in pairs).best_threshold
    assert (best.threshold, best.balanced_accuracy, best.lower_is_better) == (1, 1, True)


def test_the_current_threshold_stays_when_none_is_better():
    assert calibrate(graded([(True, 5), (False, 1)])).best_threshold.threshold == 3


def test_undefined_figures_are_left_out():
    one_label = calibrate(graded([(True, 5), (True, 4)]))
    assert (one_label.balanced_accuracy, one_label.kappa, one_label.best_threshold) == (None, None, None)
    assert calibrate([]).total == 0


def test_a_few_agreements_are_not_certainty():
    report = calibrate(graded([(True, 5), (False, 1)] * 4))
    assert report.balanced_accuracy.value == 1
    assert report.balanced_accuracy.low < 0.8


def test_order_changes_nothing():
    verdicts = graded([(True, 5), (False, 1), (True, 2), (False, 4), (True, 4)])
    assert calibrate(verdicts).kappa == calibrate(reversed(verdicts)).kappa


def test_intervals_cover_the_truth_when_a_task_is_misjudged_as_a_whole():
    chance = random.Random(1)
    covered = {True: 0, False: 0}
    for _ in range(40):
        tasks = [(str(task), chance.random() < 0.6, chance.random() < 0.8) for task in range(50)]
        for clustered in covered:
            estimate = calibrate(
                LabelledVerdict(task, label, label == right, cluster=task if clustered else None)
                for task, label, right in tasks * 8
            ).balanced_accuracy
            covered[clustered] += estimate.low <= 0.8 <= estimate.high
    assert covered[True] >= 36
    assert covered[False] < 30
