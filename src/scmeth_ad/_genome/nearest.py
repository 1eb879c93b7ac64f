"""How intervals lie relative to features."""

import numpy as np

from .._support.jit import kernel
from .chromosomes import MAX_LENGTH
from .intervals import Intervals


def overlaps_any(regions: Intervals, features: Intervals) -> np.ndarray:
    """Whether each region shares a base with a feature."""
    features = features[features.ends > features.starts]
    features = features[np.argsort(features.starts)]
    reach = np.append(-1, features.reach)[np.searchsorted(features.starts, regions.ends)]
    return (reach > regions.starts) & (regions.ends > regions.starts)


def nearest_features(regions: Intervals, features: Intervals, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each region, the nearest feature on its chromosome (or -1) and the distance, which is 0 if they overlap.

    Neighbours that touch are at distance 1. Of equally near features the one with the nearest landmark wins, and of
    those the first.
    """
    order = np.argsort(features.starts, kind="stable")
    features = features[order]
    after = np.searchsorted(features.starts, regions.ends)
    # The features that start at or after a region's end, and first among those, are candidates too.
    next_start = np.append(features.starts, features.starts[-1:])[after]
    stops = np.searchsorted(features.starts, next_start, side="right")
    found, distance = np.full(len(regions), -1), np.full(len(regions), MAX_LENGTH + 1)
    _scan_left(
        regions.starts, regions.ends, stops, features.starts, features.ends, features.reach, landmarks[order], order,
        found, distance,
    )  # fmt: skip
    return found, distance


@kernel
def _scan_left(
    starts: np.ndarray,
    ends: np.ndarray,
    stops: np.ndarray,
    feature_starts: np.ndarray,
    feature_ends: np.ndarray,
    reach: np.ndarray,
    landmarks: np.ndarray,
    numbers: np.ndarray,
    found: np.ndarray,
    distance: np.ndarray,
) -> None:
    for region in range(len(starts)):
        first, last, nearest_landmark = starts[region], ends[region] - 1, -1
        feature = stops[region] - 1
        while feature >= 0 and first - reach[feature] < distance[region]:
            gap = max(feature_starts[feature] - last, first - feature_ends[feature] + 1, 0)
            to_landmark = max(landmarks[feature] - last, first - landmarks[feature], 0)
            wins_tie = to_landmark < nearest_landmark or (
                to_landmark == nearest_landmark and numbers[feature] < found[region]
            )
            if gap < distance[region] or (gap == distance[region] and wins_tie):
                found[region], distance[region], nearest_landmark = numbers[feature], gap, to_landmark
            feature -= 1
