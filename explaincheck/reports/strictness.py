"""What the checks of section 4.6 found in a test, and how much more a strict figure would need."""

import math

from explaincheck.reports.wording import counted
from explaincheck.verification.metrics import LEAST_STRICT
from explaincheck.verification.sanity_test import Manifest


def checks_summary(manifest: Manifest) -> str | None:
    """None for a test that was made without the checks."""
    if manifest.passing_checks is None:
        return None
    found = (
        f"Of {counted(manifest.instances, 'instance')}, {manifest.passing_checks:,} pass every "
        f"check. Among the unselected words, {manifest.failing_cancellation:,} have some that "
        f"cancel, {manifest.with_redundant:,} redundant ones, and {manifest.with_rival:,} another "
        "sufficient subset."
    )
    if manifest.proven:
        return f"{found} The strict test is therefore the plain one."
    if manifest.passing_checks >= LEAST_STRICT:
        return found
    return f"{found} No strict figure is given on fewer than {LEAST_STRICT}. {_remedy(manifest)}"


def pool_needed(manifest: Manifest) -> int | None:
    """How many more texts would give enough strict instances, at this test's rate."""
    funnel = manifest.funnel
    if not funnel.strict:
        return None
    # Two standard deviations to spare, since the count varies from pool to pool.
    lacking = max(0, LEAST_STRICT - funnel.strict)
    texts = (lacking + 2 * math.sqrt(lacking)) * funnel.candidates / funnel.strict
    return 100 * math.ceil(texts / 100)


def _remedy(manifest: Manifest) -> str:
    funnel, pool = manifest.funnel, pool_needed(manifest)
    draw = f"--set test.strict=true, with --instances {LEAST_STRICT} or more, draws only such texts"
    if pool is None:
        # The rule of three: no success in n trials puts the rate under 3 / n.
        least = LEAST_STRICT * funnel.candidates // 3
        return f"None of {funnel.candidates:,} texts passes, so a pool would need over {least:,}."
    if pool:
        return f"A --pool of about {pool:,} more texts would do; {draw}."
    return f"No pool is needed: {funnel.strict:,} of the texts at hand pass, and {draw}."
