"""The names of the measures, and which way each is good."""

from typing import Literal

Convention = Literal["eraser", "ferret"]
CONVENTIONS = {
    "eraser": "ERASER's: the top 1, 5, 10, 20 and 50% of tokens",
    "ferret": "ferret's: each tenth of the tokens with positive scores",
}
FAITHFULNESS = {
    "faithfulness": "Comprehensiveness less sufficiency",
    "comprehensiveness": "Comprehensiveness",
    "sufficiency": "Sufficiency",
    "deletion_area": "Area under the deletion curve",
    "insertion_area": "Area under the insertion curve",
}
CONSISTENCY = {
    "leave_one_out_agreement": "Agreement with leave-one-out",
    "stability": "Stability across seeds",
    "shapley_distance": "Distance from exact Shapley values",
}
PLAUSIBILITY = {"token_f1": "Token F1", "token_iou": "Token IOU", "auprc": "AUPRC"}
SHORTCUT = {
    "shortcut_precision": "Precision on the shortcut",
    "shortcut_rank": "Rank of its last token",
}
TITLES = SHORTCUT | FAITHFULNESS | CONSISTENCY | PLAUSIBILITY
LOWER_IS_BETTER = frozenset({"sufficiency", "deletion_area", "shapley_distance", "shortcut_rank"})
HIGHER_IS_BETTER = frozenset(TITLES) - LOWER_IS_BETTER
# Plausibility is not among them: an explainer does not get worse by disagreeing with people.
GATED = (*FAITHFULNESS, *SHORTCUT, "shapley_distance")
